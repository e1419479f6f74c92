#include <rnicsim/observe/waves/user_signals.hpp>

#include <rnicsim/support/text.hpp>

namespace rnicsim {

UserSignals::UserSignals(const sc_core::sc_module_name& name, std::vector<WaveSignal> signals)
    : Module(name), signals_(std::move(signals)) {
    for (WaveSignal& signal : signals_) {
        const auto* object = dynamic_cast<const sc_core::sc_object*>(signal.source);
        if (signal.name.empty() && object != nullptr) signal.name = object->name();
        // A name is one word of the file, and a dot or a bracket in it would be read as a scope or a range.
        std::ranges::replace_if(
            signal.name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
        if (signal.name.empty()) throw InputError("a signal for the waves needs a name");
        if (std::ranges::count(followers_, signal.name, &Probe::name) != 0)
            throw InputError("two signals for the waves are called " + in_quotes(signal.name));
        if (signal.bits > 64)
            throw InputError(
                fmt::format("the signal {} has {} bits; the waves take 64", in_quotes(signal.name), signal.bits));

        sc_core::sc_spawn_options options;
        options.spawn_method();
        options.set_sensitivity(&signal.source->default_event());
        Probe& probe = followers_.emplace_back(*this, signal.name, signal.bits);
        sc_core::sc_spawn([&probe, &signal] { probe.set(signal.read(), kernel_time()); }, nullptr, &options);
    }
}

} // namespace rnicsim
