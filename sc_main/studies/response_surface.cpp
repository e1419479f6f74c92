#include <rnicsim/studies/response_surface.hpp>

#include <rnicsim/studies/prediction.hpp>

#include <cmath>
#include <numeric>

namespace rnicsim {
namespace {

/// Batching and polling make the simulator's times this rough.
constexpr double roughness = 0.01;
/// A change of this share of a time is taken for none.
constexpr double negligible = 0.001;

} // namespace

double ResponseSurface::Plane::height_at(const Values& point) const {
    return std::inner_product(slopes.begin(), slopes.end(), point.begin(), intercept);
}

ResponseSurface::Values ResponseSurface::point_of(const Values& values) const {
    Values point(values.size());
    for (std::size_t k = 0; k < knobs_.size(); ++k) point[k] = knobs_[k].linear(values[k]);
    return point;
}

double ResponseSurface::height_of(std::size_t row, const Values& point) const {
    double highest = 1e-9;
    for (const Plane& plane : planes_[row]) highest = std::max(highest, plane.height_at(point));
    return highest;
}

std::vector<double> ResponseSurface::estimate(const Values& values, const Rows& rows) const {
    const Values point = point_of(values);
    std::vector<double> times(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) times[i] = height_of(rows[i], point);
    return times;
}

std::vector<double> ResponseSurface::simulate(const Values& values, const Rows& rows) const {
    if (rows.empty()) return {};
    Scenario scenario = scenario_;
    for (std::size_t k = 0; k < knobs_.size(); ++k) knobs_[k].set(scenario, values[k]);
    std::vector<Measurement> chosen;
    chosen.reserve(rows.size());
    for (const std::size_t row : rows) chosen.push_back(measurements_[row]);
    std::vector<double> times = predict(scenario, chosen);
    for (std::size_t i = 0; i < rows.size(); ++i) times[i] = chosen[i].as_time(times[i]);
    return times;
}

std::vector<double> ResponseSurface::learn(const Values& values, const Rows& rows) {
    std::vector<double> times = simulate(values, rows);
    const Values point = point_of(values);
    Rows unexplained;
    std::vector<double> their_times;
    for (std::size_t i = 0; i < rows.size(); ++i) {
        // Such a plane was found at a bend, or belongs to a knob whose effect levels off.
        std::erase_if(planes_[rows[i]],
                      [&](const Plane& plane) { return plane.height_at(point) > times[i] * (1 + roughness); });
        if (height_of(rows[i], point) >= times[i] * (1 - roughness)) continue;
        unexplained.push_back(rows[i]);
        their_times.push_back(times[i]);
    }
    add_planes(values, unexplained, their_times);
    return times;
}

// No knob that is made slower makes a time shorter. So once some account for what all do together, the rest do nothing.
void ResponseSurface::add_planes(const Values& values, const Rows& rows, const std::vector<double>& times) {
    Values slower(values.size());
    for (std::size_t k = 0; k < knobs_.size(); ++k) slower[k] = knobs_[k].rounded(knobs_[k].slower_than(values[k]));
    std::vector<double> unaccounted = simulate(slower, rows);
    for (std::size_t i = 0; i < rows.size(); ++i) unaccounted[i] -= times[i];

    std::vector<Plane> found(rows.size(), {0, Values(knobs_.size())});
    for (std::size_t k = 0; k < knobs_.size(); ++k) {
        std::vector<std::size_t> open;
        Rows open_rows;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            if (unaccounted[i] <= negligible * times[i] || !knobs_[k].bears_on(measurements_[rows[i]].options))
                continue;
            open.push_back(i);
            open_rows.push_back(rows[i]);
        }
        Values moved = values;
        moved[k] = slower[k];
        const std::vector<double> moved_times = simulate(moved, open_rows);
        for (std::size_t j = 0; j < open.size(); ++j) {
            const double change = std::max(0.0, moved_times[j] - times[open[j]]);
            unaccounted[open[j]] -= change;
            found[open[j]].slopes[k] = change / (knobs_[k].linear(slower[k]) - knobs_[k].linear(values[k]));
        }
    }
    const Values point = point_of(values);
    for (std::size_t i = 0; i < rows.size(); ++i) {
        found[i].intercept = times[i] - found[i].height_at(point);
        planes_[rows[i]].push_back(std::move(found[i]));
    }
}

} // namespace rnicsim
