/// The parameters that a calibration may move.
#pragma once

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/studies/measurements.hpp>

namespace rnicsim {

/// Its values are in nanoseconds, Gb/s or packets.
struct Knob {
    enum class Kind : std::uint8_t { delay, occupancy, rate, count };

    std::vector<std::string> paths; ///< all get the same value
    Kind kind;                      ///< an occupancy is a delay that may also limit the rate of messages
    double least;
    double most;
    double spread;                                     ///< the prior's standard deviation, of the position
    bool (*bears_on)(const driver::PerfOptions& test); ///< false where it can have no effect

    double value_in(const Scenario& scenario) const;
    /// To the digits that a preset has.
    double rounded(double value) const;
    std::string text(double value) const;
    void set(Scenario& scenario, double value) const;

    /// The scale on which the fit moves it and the prior holds it: logarithmic, but a delay can be zero.
    double position_of(double value) const;
    double value_at(double position) const;
    /// The scale on which times are linear in it, and rise: a rate's is its inverse. It is its own inverse.
    double linear(double value) const { return kind == Kind::rate ? 1 / value : value; }
    /// A value that is slower by just enough to measure.
    double slower_than(double value) const;
};

/// Those that limit rates come first.
std::vector<Knob> knobs_for(const Scenario& scenario, const std::vector<Measurement>& measurements);

} // namespace rnicsim
