#include <rnicsim/tlm/module.hpp>

namespace rnicsim {
namespace {

void display_on_standard_error(const sc_core::sc_report& report, const sc_core::sc_actions& actions) {
    if ((actions & sc_core::SC_DISPLAY) != 0) fmt::print(stderr, "{}\n", report.get_msg());
    sc_core::sc_report_handler::default_handler(report, actions & ~sc_core::SC_DISPLAY);
}

/// Adjusts the report handler for one report, whose actions may include a throw.
class ReportScope {
    using Handler = sc_core::sc_report_handler;

public:
    explicit ReportScope(bool displayed) : suppressed_(Handler::suppress()) {
        Handler::suppress(displayed ? suppressed_ : suppressed_ | sc_core::SC_DISPLAY);
        if (Handler::get_handler() == &Handler::default_handler) Handler::set_handler(display_on_standard_error);
    }
    ReportScope(const ReportScope&) = delete;
    ReportScope& operator=(const ReportScope&) = delete;
    ~ReportScope() {
        Handler::suppress(suppressed_);
        if (Handler::get_handler() == &display_on_standard_error) Handler::set_handler(nullptr);
    }

private:
    sc_core::sc_actions suppressed_;
};

SimulationContext& context_around(const sc_core::sc_object& object) {
    const Module* outer = enclosing_module(object.get_parent_object());
    return outer != nullptr ? outer->context() : SimulationContext::outermost();
}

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
    report_diagnosis(diagnosis.rule, format_diagnosis(module.name(), at, diagnosis));
}

void report_diagnosis(std::string_view rule, const std::string& text, bool expected) {
    const ReportScope scope(!expected);
    const std::string message = text.substr(0, text.find_last_not_of('\n') + 1);
    sc_core::sc_report_handler::report(expected ? sc_core::SC_INFO : sc_core::SC_WARNING,
                                       fmt::format("rnicsim/{}", rule).c_str(), message.c_str(), __FILE__, __LINE__);
}

std::string format_diagnosis(std::string_view module, Time at, const Diagnosis& diagnosis) {
    std::string text =
        fmt::format("{:.3f} us  {}  error[{}]  {}\n", to_microseconds(at), module, diagnosis.rule, diagnosis.subject);
    for (const std::string& line : {diagnosis.detail, diagnosis.reaction}) {
        if (!line.empty()) text += "  " + line + "\n";
    }
    return text;
}

Probe::Probe(Module& owner, std::string_view name, unsigned bits, std::span<const std::string_view> value_names)
    : name(name), bits(bits), value_names(value_names), owner_(owner) {
    owner.probes_.push_back(this);
}

void Probe::attach(WaveSink& sink, std::uint32_t id) {
    any_attached_ = true;
    std::unique_ptr<Tap> earlier = tap_.sink != nullptr ? std::make_unique<Tap>(std::move(tap_)) : nullptr;
    tap_ = {&sink, id, std::move(earlier)};
}

void Probe::detach(const WaveSink& sink) {
    Tap* before = nullptr;
    Tap* tap = &tap_;
    while (tap != nullptr && tap->sink != &sink) tap = (before = tap)->next.get();
    if (tap == nullptr) return;
    std::unique_ptr<Tap> rest = std::move(tap->next);
    if (before != nullptr) {
        before->next = std::move(rest);
    } else {
        tap_ = rest ? std::move(*rest) : Tap{};
    }
}

void Probe::show(std::uint64_t value, Time at) {
    if (!tap_.next) return tap_.sink->change(tap_.id, at, value);
    // A sink may detach itself during its call.
    std::vector<std::pair<WaveSink*, std::uint32_t>> sinks;
    for (const Tap* tap = &tap_; tap != nullptr; tap = tap->next.get()) sinks.emplace_back(tap->sink, tap->id);
    for (const auto& [sink, id] : sinks) sink->change(id, at, value);
}

void Probe::show_now(std::uint64_t value) { show(value, owner_.now()); }

void Probe::show_pulse(std::uint64_t value, Time at, Duration length) {
    show(value, at);
    set(0, at + length);
}

Counter::Counter(Module& owner, std::string_view name, std::string_view unit) {
    owner.counters_.push_back({this, name, unit});
}

Resource::Resource(Module& owner, std::string_view name) : signal_(owner, name, 1) { owner.resources_.push_back(this); }

Module::Module(const sc_core::sc_module_name& name, const std::optional<SimulationSettings>& settings)
    : sc_module(name),
      own_context_(settings ? std::make_unique<SimulationContext>(*settings, &context_around(*this)) : nullptr),
      context_(own_context_ ? *own_context_ : context_around(*this)) {}

std::vector<Statistic> Module::statistics() const {
    std::vector<Statistic> result;
    result.reserve(counters_.size());
    for (const auto& [counter, name, unit] : counters_) {
        result.push_back({name, unit, static_cast<double>(counter->value())});
    }
    return result;
}

void Module::write_log(fmt::string_view format, fmt::format_args arguments) const {
    context_.observer().log(*this, now(), fmt::vformat(format, arguments));
}

void Module::diagnose(const Diagnosis& diagnosis) const { context_.observer().diagnose(*this, now(), diagnosis); }

const Module* enclosing_module(const sc_core::sc_object* object) {
    for (; object != nullptr; object = object->get_parent_object()) {
        if (const auto* module = dynamic_cast<const Module*>(object)) return module;
    }
    return nullptr;
}

std::vector<Module*> all_modules() {
    std::vector<Module*> modules;
    collect_modules(sc_core::sc_get_top_level_objects(), modules);
    return modules;
}

} // namespace rnicsim
