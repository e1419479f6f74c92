#include <rnicsim/tlm/sc_trace.hpp>

#include <deque>
#include <map>

namespace rnicsim {
namespace {

/// Probes change ahead of their time, and a trace file samples variables. This sets a variable for each probe when the
/// kernel gets there.
class ProbeMirror final : public WaveSink, public std::enable_shared_from_this<ProbeMirror> {
public:
    void start() {
        sc_core::sc_spawn_options options;
        options.spawn_method();
        options.dont_initialize();
        options.set_sensitivity(&due_);
        const auto apply = [weak = weak_from_this()] {
            if (const auto mirror = weak.lock()) mirror->apply_due_changes();
        };
        sc_core::sc_spawn(apply, sc_core::sc_gen_unique_name("rnicsim_probes"), &options);
    }

    void add(sc_core::sc_trace_file* file, Probe& probe, const std::string& name) {
        probe.attach(*this, static_cast<std::uint32_t>(variables_.size()));
        const Variable& variable = variables_.emplace_back(Variable{UINT64_MAX >> (64 - probe.bits)});
        if (probe.bits == 1) return sc_core::sc_trace(file, variable.bit, name);
        sc_core::sc_trace(file, variable.value, name, static_cast<int>(probe.bits));
    }

private:
    struct Variable {
        std::uint64_t mask;
        sc_dt::uint64 value = 0;
        bool bit = false;
    };

    void change(std::uint32_t probe_id, Time at, std::uint64_t value) override {
        changes_.emplace(at, std::pair(probe_id, value));
        due_.notify(to_sc_time(at - kernel_time()));
    }

    void apply_due_changes() {
        for (; !changes_.empty() && changes_.begin()->first <= kernel_time(); changes_.erase(changes_.begin())) {
            const auto [id, value] = changes_.begin()->second;
            Variable& variable = variables_[id];
            variable.value = value & variable.mask;
            variable.bit = variable.value != 0;
        }
        if (!changes_.empty()) due_.notify(to_sc_time(changes_.begin()->first - kernel_time()));
    }

    std::deque<Variable> variables_;
    std::multimap<Time, std::pair<std::uint32_t, std::uint64_t>> changes_;
    sc_core::sc_event due_;
};

void trace_within(sc_core::sc_trace_file* file, const sc_core::sc_object& object, const std::string& name) {
    if (const auto* module = dynamic_cast<const Module*>(&object)) trace_probes(file, *module, name);
    for (const sc_core::sc_object* child : object.get_child_objects())
        trace_within(file, *child, fmt::format("{}.{}", name, child->basename()));
}

} // namespace

void trace_probes(sc_core::sc_trace_file* file, const Module& module, const std::string& name) {
    if (file == nullptr || module.probes().empty()) return;
    const auto mirror = std::make_shared<ProbeMirror>();
    mirror->start();
    for (Probe* probe : module.probes()) mirror->add(file, *probe, fmt::format("{}.{}", name, probe->name));
    module.keep(mirror);
}

void sc_trace(sc_core::sc_trace_file* file, const Module& module, const std::string& name) {
    trace_within(file, module, name);
}

} // namespace rnicsim
