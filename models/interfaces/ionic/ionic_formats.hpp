#pragma once

#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/interfaces/ionic/ionic_queues.hpp>
#include <rnicsim/interfaces/native/native_mailbox.hpp>

namespace rnicsim::interfaces {

/// AMD Pensando: work queues that may lie in the adapter's memory and ring their own doorbells, and completions by
/// message sequence number.
class IonicFormats : public adapter::QueueFormats {
public:
    explicit IonicFormats(const IonicParameters& parameters);

    pcie::Identity identity() const;
    const ionic::Identity& own_identity() const { return tables_.identity; }
    Capabilities limit(Capabilities wanted) const override;
    void set_address(AhHandle handle, const command::CreateAddress* entry) override {
        tables_.addresses.set(handle, entry);
    }
    bool is_memory(std::uint64_t offset) const override {
        return offset - ionic::memory_offset < tables_.identity.memory_size;
    }
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    void foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override {
        if (!is_memory(offset)) decode_doorbell(offset, data, out);
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override {
        return open_ionic_send_queue(tables_, qp, spec, std::move(pages));
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                PageList pages) override {
        return open_ionic_receive_queue(tables_, qp, spec, std::move(pages));
    }
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle /*srq*/, const command::CreateSrq& /*command*/,
                                                               PageList /*pages*/) override {
        device::refuse(Error::unsupported, "feature-not-offered", "this adapter does not offer SRQs");
    }
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle /*cq*/, ContextHandle /*context*/,
                                                                    const RingSpec& spec, PageList pages) override {
        return open_ionic_completion_queue(tables_, spec, std::move(pages));
    }

private:
    Doorbell work_doorbell(ionic::QueueType type, const ionic::Doorbell& doorbell) const;

    IonicTables tables_;
};

/// The native mailbox, with ionic's identity behind the capabilities.
class IonicMailbox final : public NativeMailbox {
public:
    explicit IonicMailbox(const ionic::Identity& identity) : identity_(identity) {}

    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override {
        std::vector<std::uint8_t> bytes = NativeMailbox::encode_capabilities(capabilities);
        append_bytes(bytes, identity_);
        return bytes;
    }

private:
    ionic::Identity identity_;
};

} // namespace rnicsim::interfaces
