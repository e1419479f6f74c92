#pragma once

#include <rnicsim/abi/ionic.hpp>
#include <rnicsim/interfaces/address_table.hpp>
#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/interfaces/native/mailbox_interface.hpp>

#include <map>
#include <unordered_map>

namespace rnicsim::interfaces {

/// AMD Pensando: work queues that may lie in the adapter's memory and ring their own doorbells, and completions by
/// message sequence number.
class IonicInterface final : public MailboxInterface {
public:
    explicit IonicInterface(const IonicParameters& parameters);

    pcie::Identity identity() const override;
    Capabilities limit(Capabilities wanted) const override;
    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override;
    void set_address(AhHandle handle, const command::CreateAddress* entry) override { addresses_.set(handle, entry); }
    bool is_memory(std::uint64_t offset) const override {
        return offset - ionic::memory_offset < identity_.memory_size;
    }
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override {
        if (!is_memory(offset)) decode_doorbell(offset, data, out);
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle srq, const command::CreateSrq& command,
                                                               PageList pages) override;
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle cq, ContextHandle context,
                                                                    const RingSpec& spec, PageList pages) override;

private:
    class QueueCodec;
    class SendCodec;
    class ReceiveCodec;
    class CompletionCodec;

    /// A work queue in the controller memory.
    struct Resident {
        std::vector<std::uint8_t> bytes;
        std::uint32_t express_stride = 0; ///< 0 without express doorbells
        ionic::QueueType type{};
        QpNumber qp{};
    };
    /// Message sequence numbers: of the last request that was acknowledged, and the last that software was told of.
    struct Sequence {
        std::uint32_t completed = 0;
        std::uint32_t reported = 0;
    };

    /// Returns the ring's bytes.
    ConstBytes place(const RingSpec& spec, ionic::QueueType type, QpNumber qp);
    void write_memory(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out);
    Doorbell work_doorbell(ionic::QueueType type, const ionic::Doorbell& doorbell) const;

    ionic::Identity identity_;
    AddressTable addresses_;
    std::map<std::uint64_t, Resident> residents_; ///< by offset into the controller memory
    std::unordered_map<QpNumber, QpHandle> handles_;
    std::vector<Sequence> sequences_; ///< by QP handle
};

} // namespace rnicsim::interfaces
