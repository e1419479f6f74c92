/// A stand-in for the simulator that a search can ask thousands of times. A latency is the longest of several paths,
/// and a message's share of a stream that of the slowest stage. Each of those is a sum of delays and of bytes over
/// rates, so a time is the highest of a few planes. The planes are found by simulation, and hold no measured figure.
#pragma once

#include <rnicsim/studies/knobs.hpp>

namespace rnicsim {

class ResponseSurface {
public:
    using Values = std::vector<double>;    ///< one for each knob
    using Rows = std::vector<std::size_t>; ///< places among the measurements

    ResponseSurface(Scenario scenario, const std::vector<Knob>& knobs, const std::vector<Measurement>& measurements)
        : scenario_(std::move(scenario)), knobs_(knobs), measurements_(measurements), planes_(measurements.size()) {}

    /// The rows' times, by simulation.
    std::vector<double> simulate(const Values& values, const Rows& rows) const;
    /// The same, and the surface is mended where it was wrong about them.
    std::vector<double> learn(const Values& values, const Rows& rows);
    /// The times of rows that have been learnt somewhere.
    std::vector<double> estimate(const Values& values, const Rows& rows) const;

private:
    struct Plane {
        double intercept = 0;
        std::vector<double> slopes; ///< by each knob's linear scale
        double height_at(const Values& point) const;
    };

    Values point_of(const Values& values) const;
    double height_of(std::size_t row, const Values& point) const;
    void add_planes(const Values& values, const Rows& rows, const std::vector<double>& times);

    const Scenario scenario_;
    const std::vector<Knob>& knobs_;
    const std::vector<Measurement>& measurements_;
    std::vector<std::vector<Plane>> planes_; ///< of each row
};

} // namespace rnicsim
