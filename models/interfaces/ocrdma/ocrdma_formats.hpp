#pragma once

#include <rnicsim/abi/ocrdma.hpp>
#include <rnicsim/interfaces/address_table.hpp>
#include <rnicsim/interfaces/codec_parts.hpp>

#include <bitset>
#include <map>

namespace rnicsim::interfaces {

/// Emulex OneConnect: doorbells that carry increments, slots of a fixed size, direct packet push, and completions that
/// stand for several sends.
class OcrdmaFormats : public adapter::QueueFormats {
public:
    static pcie::Identity identity();
    Capabilities limit(Capabilities wanted) const override;
    bool needs_short_qp_numbers() const override { return true; }
    void set_address(AhHandle handle, const command::CreateAddress* entry) override { addresses_.set(handle, entry); }
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle srq, const command::CreateSrq& command,
                                                               PageList pages) override;
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle cq, ContextHandle context,
                                                                    const RingSpec& spec, PageList pages) override;

private:
    class SendCodec;
    class CompletionCodec;

    struct PushSlot {
        std::array<std::uint8_t, ocrdma::send_slot_size> bytes{};
        std::bitset<ocrdma::send_slot_size> written; ///< since the last doorbell
    };
    struct Sender {
        std::uint32_t push_offset = ocrdma::no_push;
        std::optional<std::uint32_t> unreported; ///< the slot of the last request, if it succeeded without an entry
    };

    bool take_push(std::uint64_t offset, ConstBytes data);
    /// Empty unless all of a descriptor has been pushed.
    ConstBytes claim_push(std::uint32_t qp);

    AddressTable addresses_;
    std::vector<Sender> senders_;                  ///< by QP handle
    std::map<std::uint64_t, PushSlot> push_slots_; ///< by offset
};

} // namespace rnicsim::interfaces
