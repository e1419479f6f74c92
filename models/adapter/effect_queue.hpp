#pragma once

#include <rnicsim/adapter/roce_datapath.hpp>

namespace rnicsim::adapter {

class ReceivePipeline;

/// Carries out what the transport does, in its order: writes to memory, completions and events. While a write waits for
/// its translation, all later effects are held back behind it.
class EffectQueue final : public roce::Environment {
public:
    EffectQueue(Backend& engine, DmaPort& dma, std::uint64_t translation_span, ReceivePipeline& receiver)
        : engine_(engine), dma_(dma), translation_span_(translation_span), receiver_(receiver) {}

    /// Around the transport's work on a packet, whose bytes lie in `frame`.
    void begin_packet(const roce::Packet& packet, const Buffer& frame);
    void end_packet() {
        short_message_.expected = false;
        if (short_message_.size != 0) write_short_message();
        frame_ = &no_frame_;
        content_ = WriteContent::control;
    }
    bool holding() const { return !held_.empty(); }
    void release();

    void write_memory(BusAddress address, ConstBytes data) override;
    void skip_write(std::size_t bytes) override { engine_.payload_accepted(destination_, bytes); }
    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    void raise(const AsyncEvent& event) override;
    void diagnose(const Diagnosis& diagnosis) override { engine_.results->diagnose(diagnosis); }
    std::uint64_t unfetched_receives(SrqHandle srq) const override {
        return engine_.receives->unfetched_receives(QueueId::of(srq));
    }

private:
    /// The data of a short message, kept back while its completion may turn out to have room for it.
    struct ShortMessage {
        std::array<std::uint8_t, 64> bytes{};
        std::size_t size = 0;
        std::vector<roce::Extent> places;
        bool expected = false;
    };

    void post_write(BusAddress address, ConstBytes data);
    void write_short_message();

    Backend& engine_;
    DmaPort& dma_;
    const std::uint64_t translation_span_;
    ReceivePipeline& receiver_;
    const Buffer no_frame_;
    const Buffer* frame_ = &no_frame_;
    QpNumber destination_{};
    WriteContent content_ = WriteContent::control;
    ShortMessage short_message_;
    Fifo<std::function<void()>> held_;
    std::uint32_t write_misses_ = 0;
};

} // namespace rnicsim::adapter
