#pragma once

#include <rnicsim/support/diagnosis.hpp>
#include <rnicsim/support/stopwatch.hpp>
#include <rnicsim/tlm/context.hpp>

#include <fmt/core.h>

#include <span>
#include <string_view>

namespace rnicsim {

class Module;
class Probe;

struct Statistic {
    std::string_view name;
    std::string_view unit; ///< empty for a plain count
    double value = 0;
};

/// Hears what modules report. The default prints log lines to standard error, and calls report_diagnosis().
class Observer {
public:
    virtual ~Observer() = default;
    virtual void log(const Module& module, Time at, std::string_view text);
    virtual void diagnose(const Module& module, Time at, const Diagnosis& diagnosis);
};

/// Takes the changes of the probes attached to it. They may come ahead of their time, and so out of order.
class WaveSink {
public:
    virtual ~WaveSink() = default;
    virtual void change(std::uint32_t probe_id, Time at, std::uint64_t value) = 0;
};

/// A signal that exists only for the waves. It costs one test while nothing is attached.
class Probe {
public:
    /// `value_names` are what a wave viewer should show for 0, 1, 2 and so on. A name like "qp18.state" puts it into
    /// a scope within its module's.
    Probe(Module& owner, std::string_view name, unsigned bits, std::span<const std::string_view> value_names = {});

    void set(std::uint64_t value) {
        if (attached()) show_now(value);
    }
    void set(std::uint64_t value, Time at) {
        if (attached()) show(value, at);
    }
    /// Shows `value` for a while, then 0.
    void pulse(std::uint64_t value, Time at, Duration length = 1ns) {
        if (attached()) show_pulse(value, at, length);
    }

    bool attached() const { return __builtin_expect(any_attached_ ? 1 : 0, 0) != 0 && tap_.sink != nullptr; }
    /// It may have several sinks.
    void attach(WaveSink& sink, std::uint32_t id);
    void detach(const WaveSink& sink);

    const std::string_view name;
    const unsigned bits;
    const std::span<const std::string_view> value_names;

private:
    struct Tap {
        WaveSink* sink = nullptr;
        std::uint32_t id = 0;
        std::unique_ptr<Tap> next{};
    };

    // Cold, so that the code around their calls stays out of the way of an untraced run.
    [[gnu::cold]] void show(std::uint64_t value, Time at);
    [[gnu::cold]] void show_now(std::uint64_t value);
    [[gnu::cold]] void show_pulse(std::uint64_t value, Time at, Duration length);

    /// Tested first, because in a large fabric each probe's own memory is a cache miss.
    static inline bool any_attached_ = false;
    const Module& owner_;
    Tap tap_;
};

class Counter {
public:
    Counter(Module& owner, std::string_view name, std::string_view unit = {});

    void operator++() { ++value_; }
    void operator+=(std::uint64_t amount) { value_ += amount; }
    std::uint64_t value() const { return value_; }

private:
    std::uint64_t value_ = 0;
};

/// Something that serves one user at a time, in the order asked: a link, a memory channel, a processing unit.
class Resource {
public:
    /// `name` is also that of its busy signal in the waves.
    Resource(Module& owner, std::string_view name);

    /// Occupies the resource for `length`, from `at` or as soon after as it is free. Returns the end.
    Time occupy(Time at, Duration length) {
        const Time start = std::max(at, free_at_);
        free_at_ = start + length;
        busy_ += length;
        signal_.pulse(1, start, length);
        return free_at_;
    }

    Time free_at() const { return free_at_; }
    Duration busy_time() const { return busy_; }
    /// Leaves out what is booked beyond `time`, which is now.
    Duration busy_until(Time time) const { return busy_ - std::max(free_at_ - time, Duration{}); }
    std::string_view name() const { return signal_.name; }

private:
    Time free_at_{};
    Duration busy_{};
    Probe signal_;
};

/// A credit, window or depth, with the time for which work has waited because it was used up.
struct Limit {
    std::string_view name;
    const Stopwatch* exhausted;
};

/// An sc_module whose counters, resources, limits and probes can be found, and which can log and diagnose.
class Module : public sc_core::sc_module {
public:
    const std::vector<Probe*>& probes() const { return probes_; }
    const std::vector<Resource*>& resources() const { return resources_; }
    virtual std::vector<Limit> limits() const { return {}; }
    /// The counters, and whatever a module adds.
    virtual std::vector<Statistic> statistics() const;

    SimulationContext& context() const { return context_; }
    const SimulationSettings& settings() const { return context_.settings; }
    bool loosely_timed() const { return context_.settings.timing == Timing::lt; }
    /// As Scheduler::now().
    Time now() const { return context_.scheduler.now(); }
    const std::vector<const sc_core::sc_object*>& stated_order() const { return stated_order_; }

    bool logging() const { return __builtin_expect(any_logging_ ? 1 : 0, 0) != 0 && logging_; }
    template <typename... Arguments>
    void log(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) const {
        if (logging()) write_log(format, fmt::make_format_args(arguments...));
    }
    /// Keeps something that serves this module for as long as the module lives.
    void keep(std::shared_ptr<void> companion) const { companions_.push_back(std::move(companion)); }

    [[gnu::cold]] void diagnose(const Diagnosis& diagnosis) const;
    void enable_log(bool enabled) {
        logging_ = enabled;
        any_logging_ = any_logging_ || enabled;
    }

protected:
    /// With `settings`, it gets a SimulationContext of its own.
    explicit Module(const sc_core::sc_module_name& name, const std::optional<SimulationSettings>& settings = {});

    /// Of stages that are due at one instant, those of these children run first, in this order. Those of any other
    /// children follow as they were built, and then the module's own.
    void order_stages(std::vector<const sc_core::sc_object*> children) { stated_order_ = std::move(children); }

private:
    friend class Probe;
    friend class Counter;
    friend class Resource;
    [[gnu::cold]] void write_log(fmt::string_view format, fmt::format_args arguments) const;

    /// The names are kept here, so that a module's counters share a cache line.
    struct NamedCounter {
        const Counter* counter;
        std::string_view name;
        std::string_view unit;
    };

    static inline bool any_logging_ = false;
    std::unique_ptr<SimulationContext> own_context_;
    SimulationContext& context_;
    std::vector<const sc_core::sc_object*> stated_order_;
    mutable std::vector<std::shared_ptr<void>> companions_;
    std::vector<Probe*> probes_;
    std::vector<NamedCounter> counters_;
    std::vector<Resource*> resources_;
    bool logging_ = false;
};

/// A port that may stay unbound; size() then is 0.
template <typename Interface>
using OptionalPort = sc_core::sc_port<Interface, 1, sc_core::SC_ZERO_OR_MORE_BOUND>;

/// Every Module of the simulation, parents first, in the order built.
std::vector<Module*> all_modules();

/// The nearest Module at or above `object`; null if there is none.
const Module* enclosing_module(const sc_core::sc_object* object);

/// A diagnosis as the user reads it, over several lines.
std::string format_diagnosis(std::string_view module, Time at, const Diagnosis& diagnosis);

/// Gives `text` to sc_report as a warning of the type "rnicsim/RULE". Unless the user has set a handler, it is
/// displayed as it is, on standard error. One that was `expected` is an SC_INFO, and is not displayed.
void report_diagnosis(std::string_view rule, const std::string& text, bool expected = false);

} // namespace rnicsim
