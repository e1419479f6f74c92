#include <rnicsim/adapter/fault_interposer.hpp>

namespace rnicsim::adapter {

FaultInterposer::FaultInterposer(const sc_core::sc_module_name& name, const DeviceFaults& faults, Duration abort_time)
    : Module(name), faults_(faults), abort_time_(abort_time) {
    const auto arrange = [this](Time at, std::function<void()> strike) {
        if (at != 0ns) timed_faults_.push(at, std::move(strike));
    };
    arrange(faults.spurious_interrupt_at, [this] {
        for (std::uint32_t cause = 0; cause < interrupt_vectors; ++cause) interrupts->interrupt(InterruptCause{cause});
    });
    arrange(faults.fatal_error_at, [this] { failures->device_failed(); });
    arrange(faults.removal_at, [this] { function->remove(); });
}

FaultInterposer::DmaTap::DmaTap(FaultInterposer& owner, const std::string& name)
    : in((name + "_in").c_str(),
         [this, &owner](Payload& payload, Time at, Timing) {
             std::uint32_t& countdown = owner.faults_.aborted_read;
             if (!payload.is_read() || countdown == 0 || --countdown != 0) return out.post(payload, at);
             ++owner.aborted_reads_;
             in.respond(payload, at + owner.abort_time_, tlm::TLM_GENERIC_ERROR_RESPONSE);
         }),
      out((name + "_out").c_str(), [this](Payload& payload, Time at) { in.respond(payload, at); }) {
    in.keeps_order = true;
    in.on_debug = [this](Payload& payload) { return out.debug(payload); };
}

AnyInitiator& FaultInterposer::interpose(const char* client_name, AnyInitiator& client) {
    if (faults_.aborted_read == 0) return client;
    const ParentScope inside(this);
    DmaTap& tap = taps_.emplace_back(*this, client_name);
    tap.in.bind(client);
    return tap.out;
}

DeviceFaults FaultInterposer::pending() const {
    DeviceFaults pending = faults_;
    if (commands_ >= pending.failed_command) pending.failed_command = 0;
    if (interrupts_asked_ >= pending.lost_interrupt) pending.lost_interrupt = 0;
    for (Time* at : {&pending.spurious_interrupt_at, &pending.fatal_error_at, &pending.removal_at}) {
        if (*at <= now()) *at = 0ns;
    }
    return pending;
}

Error FaultInterposer::accept_command() {
    return ++commands_ == faults_.failed_command ? Error::io : firmware->accept_command();
}

void FaultInterposer::interrupt(InterruptCause cause) {
    if (++interrupts_asked_ == faults_.lost_interrupt) {
        has_withheld_interrupt_ = true;
        return;
    }
    if (cause == InterruptCause::command && faults_.late_command != 0 && commands_ == faults_.late_command) {
        faults_.late_command = 0;
        has_withheld_interrupt_ = true;
        return timed_faults_.push(now() + faults_.lateness, [this, cause] { interrupts->interrupt(cause); });
    }
    interrupts->interrupt(cause);
}

} // namespace rnicsim::adapter
