#pragma once

#include <rnicsim/tlm/scheduler.hpp>

#include <tlm>

namespace rnicsim {

class DeadlockWatch;
class Observer;

/// Stands between an initiator socket and its target; the benches' protocol checker is one.
class SocketMonitor : public tlm::tlm_fw_transport_if<>, public tlm::tlm_bw_transport_if<> {};

/// Makes a monitor that passes each call on to `target` or `initiator`.
using MonitorFactory = std::function<std::unique_ptr<SocketMonitor>(
    const char* socket_name, tlm::tlm_fw_transport_if<>& target, tlm::tlm_bw_transport_if<>& initiator)>;

/// The settings and the scheduler of a part of the module hierarchy. A Module that is given settings has a context of
/// its own, for all that it contains; every other module is in its parent's.
class SimulationContext {
public:
    /// Of all that is in no other. Made on first use, which must be during elaboration.
    static SimulationContext& outermost();
    /// That of the module which is being built, or whose process is running.
    static SimulationContext& current();

    SimulationContext(const SimulationSettings& settings, const SimulationContext* outer);
    SimulationContext(const SimulationContext&) = delete;
    SimulationContext& operator=(const SimulationContext&) = delete;
    ~SimulationContext();

    SimulationSettings settings;
    Scheduler scheduler{"scheduler", settings};

    /// Null restores that of the outer context, or the default.
    void set_observer(Observer* observer) { observer_ = observer; }
    Observer& observer() const;
    /// When set before elaboration ends, every socket of ours gets a monitor, in inner contexts too.
    void set_monitor_factory(MonitorFactory factory) { make_monitor_ = std::move(factory); }
    const MonitorFactory& monitor_factory() const;
    DeadlockWatch& deadlock_watch();

private:
    const SimulationContext* outer_;
    Observer* observer_ = nullptr;
    MonitorFactory make_monitor_;
    std::unique_ptr<DeadlockWatch> deadlock_watch_;
};

/// While one exists, what is built becomes a child of `parent`; with null, of no module.
#if SC_VERSION_MAJOR >= 3
class ParentScope {
public:
    explicit ParentScope(sc_core::sc_module* parent)
        : scope_(parent != nullptr ? (parent->*&Opened::get_hierarchy_scope)()
                                   : sc_core::sc_hierarchy_scope::get_root()) {}

private:
    /// Only a derived class may name that member.
    struct Opened : sc_core::sc_module {
        using sc_module::get_hierarchy_scope;
    };

    sc_core::sc_hierarchy_scope scope_;
};
#else
class ParentScope {
public:
    explicit ParentScope(sc_core::sc_module* parent) { sc_core::sc_get_curr_simcontext()->hierarchy_push(parent); }
    ParentScope(const ParentScope&) = delete;
    ParentScope& operator=(const ParentScope&) = delete;
    ~ParentScope() { sc_core::sc_get_curr_simcontext()->hierarchy_pop(); }
};
#endif

} // namespace rnicsim
