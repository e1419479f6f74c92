#include <rnicsim/system/simulated_machine.hpp>

namespace rnicsim {

driver::DmaRange SimulatedMachine::allocate(std::size_t size) {
    const std::optional<std::uint64_t> offset = memory_.ram().allocate(size);
    if (!offset) return {};
    return {BusAddress{memory_.ram_base() + *offset}, memory_.ram().from(*offset).first(size)};
}

void SimulatedMachine::free(const driver::DmaRange& range) {
    if (on_free) on_free(range);
    memory_.unwatch(raw(range.address), range.bytes.size());
    memory_.ram().free(raw(range.address) - memory_.ram_base(), range.bytes.size());
}

void SimulatedMachine::set_interrupt_handler(InterruptHandler handler) {
    if (!handler) return cpu_.on_interrupt({});
    cpu_.on_interrupt([handler = std::move(handler)](const host::Cpu::Interrupt& interrupt) {
        handler(interrupt.legacy ? std::nullopt : std::optional(interrupt.data));
    });
}

void SimulatedMachine::charge(driver::Work work, std::size_t items) {
    const host::Cpu::Parameters& cost = cpu_.parameters();
    const auto count = static_cast<std::int64_t>(items);
    switch (work) {
    case driver::Work::post: return cpu_.spend(cost.post_call + count * cost.post_request);
    case driver::Work::poll: return cpu_.spend(cost.poll_call + count * cost.poll_completion);
    case driver::Work::read_clock: return cpu_.spend(cost.clock_read);
    }
}

void SimulatedMachine::note_wait(CqHandle cq, bool begins) {
    if (begins) {
        awaited_.insert(cq);
    } else {
        awaited_.extract(cq);
    }
}

} // namespace rnicsim
