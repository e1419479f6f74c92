#include <rnicsim/tlm/module.hpp>

namespace rnicsim {
namespace {

Observer default_observer;
Observer* current_observer = &default_observer;

void collect_modules(const std::vector<sc_core::sc_object*>& objects, std::vector<Module*>& modules) {
    for (sc_core::sc_object* object : objects) {
        if (auto* module = dynamic_cast<Module*>(object)) modules.push_back(module);
        collect_modules(object->get_child_objects(), modules);
    }
}

} // namespace

void Observer::log(const Module& module, Time at, std::string_view text) {
    fmt::print(stderr, "{:.3f} us  {}  {}\n", to_microseconds(at), module.name(), text);
}

void Observer::diagnose(const Module& module, Time at, const Diagnosis& diagnosis) {
    fmt::print(stderr, "{}", format_diagnosis(module.name(), at, diagnosis));
}

void set_observer(Observer* observer) { current_observer = observer != nullptr ? observer : &default_observer; }

std::string format_diagnosis(std::string_view module, Time at, const Diagnosis& diagnosis) {
    std::string text =
        fmt::format("{:.3f} us  {}  error[{}]  {}\n", to_microseconds(at), module, diagnosis.rule, diagnosis.subject);
    for (const std::string& line : {diagnosis.detail, diagnosis.reaction}) {
        if (!line.empty()) text += "  " + line + "\n";
    }
    return text;
}

Probe::Probe(Module& owner, std::string_view name, unsigned bits, std::span<const std::string_view> value_names)
    : name(name), bits(bits), value_names(value_names) {
    owner.probes_.push_back(this);
}

void Probe::show(std::uint64_t value, Time at) { sink_->change(id_, at, value); }

void Probe::show_pulse(std::uint64_t value, Time at, Duration length) {
    show(value, at);
    set(0, at + length);
}

Counter::Counter(Module& owner, std::string_view name, std::string_view unit) {
    owner.counters_.push_back({this, name, unit});
}

Resource::Resource(Module& owner, std::string_view name) : signal_(owner, name, 1) { owner.resources_.push_back(this); }

std::vector<Statistic> Module::statistics() const {
    std::vector<Statistic> result;
    result.reserve(counters_.size());
    for (const auto& [counter, name, unit] : counters_) {
        result.push_back({name, unit, static_cast<double>(counter->value())});
    }
    return result;
}

void Module::write_log(fmt::string_view format, fmt::format_args arguments) const {
    current_observer->log(*this, now(), fmt::vformat(format, arguments));
}

void Module::diagnose(const Diagnosis& diagnosis) const { current_observer->diagnose(*this, now(), diagnosis); }

std::vector<Module*> all_modules() {
    std::vector<Module*> modules;
    collect_modules(sc_core::sc_get_top_level_objects(), modules);
    return modules;
}

} // namespace rnicsim
