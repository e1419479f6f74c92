#include <rnicsim/tlm/context.hpp>

#include <rnicsim/tlm/deadlock_watch.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

SimulationContext& SimulationContext::outermost() {
    // Never destroyed: timers in static objects may outlive any other owner.
    static auto* const context = [] {
        const ParentScope top(nullptr);
        return new SimulationContext({}, nullptr);
    }();
    return *context;
}

SimulationContext& SimulationContext::current() {
    const Module* module = enclosing_module(sc_core::sc_get_current_object());
    return module != nullptr ? module->context() : outermost();
}

SimulationContext::SimulationContext(const SimulationSettings& settings, const SimulationContext* outer)
    : settings(settings), outer_(outer) {}

SimulationContext::~SimulationContext() = default;

Observer& SimulationContext::observer() const {
    static Observer standard;
    return observer_ != nullptr ? *observer_ : outer_ != nullptr ? outer_->observer() : standard;
}

const MonitorFactory& SimulationContext::monitor_factory() const {
    return make_monitor_ || outer_ == nullptr ? make_monitor_ : outer_->monitor_factory();
}

DeadlockWatch& SimulationContext::deadlock_watch() {
    if (!deadlock_watch_) deadlock_watch_ = std::make_unique<DeadlockWatch>();
    return *deadlock_watch_;
}

} // namespace rnicsim
