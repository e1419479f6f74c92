#pragma once

#include <rnicsim/adapter/ring_writer.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::adapter {

/// Fills the async event ring or the CQ notification ring, and asks for an interrupt behind each batch of entries.
/// While no ring is open, entries are dropped.
class EventRingEngine : public Module, private RingWriter::Listener {
public:
    DmaPort dma{"dma"};
    std::function<void()> interrupt;

    EventRingEngine(const sc_core::sc_module_name& name, const HostInterface& interface);

    void open(std::unique_ptr<RingCodec> ring);
    void close();
    void raise(const AsyncEvent& event);
    void notify(CqHandle cq);

private:
    void ring_moved() override;
    void ring_failed(std::string_view rule, const std::string& detail) override;

    const HostInterface& interface_;
    std::unique_ptr<RingCodec> ring_;
    std::unique_ptr<RingWriter> writer_;
    std::uint64_t announced_ = 0;
    Counter entries_{*this, "entries"};
    Probe entry_{*this, "entry", 1};
    Probe producer_{*this, "producer_index", 32};
};

} // namespace rnicsim::adapter
