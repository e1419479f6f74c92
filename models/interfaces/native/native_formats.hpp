#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>

namespace rnicsim::interfaces {

/// The adapter's own queues: producer indices in doorbells, send descriptors of any length, and phase bits.
class NativeFormats : public adapter::QueueFormats {
public:
    static pcie::Identity identity();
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
