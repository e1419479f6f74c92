#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/ring_writer.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::adapter {

/// The model's own EventRingBlock.
class EventRingEngine : public EventRingBlock, private RingWriter::Listener {
public:
    DmaPort dma{"dma"};

    EventRingEngine(const sc_core::sc_module_name& name, const Pace& pace, InterruptCause cause);

    Sockets sockets() override { return {dma.socket}; }
    void open(std::unique_ptr<EventCodec> ring) override;
    void close() override;
    void drain() override;
    void raise(const AsyncEvent& event) override;
    void notify(CqHandle cq) override;
    Untaken unconsumed(const Peek& peek) const override { return writer_ ? writer_->unconsumed(peek) : Untaken{}; }

private:
    /// The entries before `end` are due.
    struct Release {
        std::uint64_t end = 0;
        std::uint64_t closings = 0;
    };

    void send_entries();
    void ring_moved() override;
    void ring_failed(std::string_view rule, const std::string& detail) override;

    const InterruptCause cause_;
    std::unique_ptr<EventCodec> ring_;
    std::unique_ptr<RingWriter> writer_;
    std::uint64_t announced_ = 0;
    std::uint64_t closings_ = 0;
    Pipeline pipeline_;
    TimedQueue<Release> releases_{[this](const Release& due) {
        if (due.closings == closings_) writer_->flush(due.end);
    }};
    Counter entries_{*this, "entries"};
    Probe entry_{*this, "entry", 1};
    Probe producer_{*this, "producer_index", 32};
};

} // namespace rnicsim::adapter
