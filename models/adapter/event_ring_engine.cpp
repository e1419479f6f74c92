#include <rnicsim/adapter/event_ring_engine.hpp>

#include <rnicsim/abi/names.hpp>

namespace rnicsim::adapter {

EventRingEngine::EventRingEngine(const sc_core::sc_module_name& name, const Pace& pace, InterruptCause cause)
    : EventRingBlock(name), cause_(cause), pipeline_(*this, pace) {}

void EventRingEngine::open(std::unique_ptr<EventCodec> ring) {
    // A burst of events can fill the ring before the interrupt handler has started; each look takes a DMA read.
    constexpr unsigned patience = 10000;
    close();
    ring_ = std::move(ring);
    writer_ = std::make_unique<RingWriter>(dma, *ring_, static_cast<RingWriter::Listener&>(*this), patience);
}

void EventRingEngine::close() {
    writer_.reset();
    ring_.reset();
    announced_ = 0;
    ++closings_;
}

void EventRingEngine::drain() {
    if (writer_ && pipeline_.timed()) writer_->flush();
}

void EventRingEngine::raise(const AsyncEvent& event) {
    if (!writer_) return;
    log("{} for {}", name_of(event.type), event.subject);
    ring_->encode(event, *writer_);
    send_entries();
}

void EventRingEngine::notify(CqHandle cq) {
    if (!writer_) return;
    log("CQ {}", raw(cq));
    ring_->encode(cq, *writer_);
    send_entries();
}

void EventRingEngine::send_entries() {
    pipeline_.timed() ? releases_.push(pipeline_.pass(now()), {writer_->next_index(), closings_}) : writer_->flush();
}

void EventRingEngine::ring_moved() {
    if (announced_ == writer_->written()) return;
    entries_ += writer_->written() - announced_;
    announced_ = writer_->written();
    entry_.pulse(1, now());
    producer_.set(announced_ % ring_->layout.index_modulus);
    if (interrupts.size() != 0) interrupts->interrupt(cause_);
}

void EventRingEngine::ring_failed(std::string_view rule, const std::string& detail) {
    diagnose({rule, basename(), detail, "further entries are dropped until the device is reset"});
}

} // namespace rnicsim::adapter
