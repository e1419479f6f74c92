#include <rnicsim/tlm/deadlock_watch.hpp>

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {
namespace {

constexpr Duration deadlock_look_gap = 10us;

} // namespace

void DeadlockWatch::begin(Direction direction, const sc_core::sc_object& socket, const Payload& payload) {
    (direction == Direction::inbound ? inbound_ : outbound_)
        .push_back({&socket, &payload, payload.get_address(), kernel_time()});
    if (!inbound_.empty() && !outbound_.empty()) timer_.wake_at(kernel_time() + deadlock_look_gap);
}

void DeadlockWatch::end(Direction direction, const Payload& payload) {
    std::vector<Wait>& waits = direction == Direction::inbound ? inbound_ : outbound_;
    if (const auto wait = std::ranges::find(waits, &payload, &Wait::payload); wait != waits.end()) waits.erase(wait);
    if (waits.empty()) timer_.cancel();
}

std::string DeadlockWatch::Wait::describe() const {
    return fmt::format("{} of {} bytes at {:#x} on {}", payload->is_write() ? "write" : "read",
                       payload->get_data_length(), address, socket->name());
}

void DeadlockWatch::look() {
    Wait& access = inbound_.front();
    const Wait& dma = outbound_.front();
    if (access.reported) return;
    const bool starved = timer_.scheduler().next_due() == never && !sc_core::sc_pending_activity();
    if (!starved && kernel_time() < std::max(access.since, dma.since) + patience)
        return timer_.wake_at(kernel_time() + deadlock_look_gap);
    access.reported = true;
    const Module* module = enclosing_module(dma.socket);
    if (module == nullptr) return;
    module->diagnose({"bus-deadlock", "the platform's " + access.describe(),
                      fmt::format("it waits for the adapter, whose {} has waited for the platform since {:.3f} us",
                                  dma.describe(), to_microseconds(dma.since)),
                      starved ? "nothing else is left to simulate: the platform must let DMA pass such an access"
                              : "unless the platform is only slow, it must let DMA pass such an access"});
}

} // namespace rnicsim
