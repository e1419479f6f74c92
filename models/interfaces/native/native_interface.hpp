#pragma once

#include <rnicsim/interfaces/native/mailbox_interface.hpp>

namespace rnicsim::interfaces {

/// The adapter's own interface: producer indices in doorbells, send descriptors of any length, and phase bits.
class NativeInterface final : public MailboxInterface {
public:
    pcie::Identity identity() const override;
    Capabilities limit(Capabilities wanted) const override {
        wanted.features &= ~features::xrc; // a send descriptor has no room for the SRQ
        return wanted;
    }
    void decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                             PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                PageList pages) override;
    std::unique_ptr<adapter::WorkQueueCodec> open_shared_queue(SrqHandle srq, const command::CreateSrq& command,
                                                               PageList pages) override;
    std::unique_ptr<adapter::CompletionCodec> open_completion_queue(CqHandle cq, ContextHandle context,
                                                                    const RingSpec& spec, PageList pages) override;
};

} // namespace rnicsim::interfaces
