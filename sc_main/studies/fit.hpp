#pragma once

#include <rnicsim/studies/least_squares.hpp>
#include <rnicsim/studies/response_surface.hpp>

#include <cmath>
#include <set>

namespace rnicsim {

struct FittedParameter {
    enum class Verdict : std::uint8_t {
        settled,
        unsettled, ///< other values, with other parameters changed to suit, fit about as well
        at_bound,
    };
    std::string path;
    std::string start;
    std::string value;
    Verdict verdict = Verdict::settled;
};

/// Moves a few physical parameters, within plausible bounds and no further than the measurements call for, to where
/// the relative errors are least. Every fit sets out from the same scenario; they share only what simulations showed.
class Fitter {
public:
    using Rows = ResponseSurface::Rows;

    /// `fixed` are the paths that the user has set: a choice among them stays. `progress` is called before each step.
    Fitter(const Scenario& start, std::vector<Measurement> measurements, const std::set<std::string>& fixed,
           std::function<void()> progress);
    Fitter(const Fitter&) = delete;
    Fitter& operator=(const Fitter&) = delete;

    /// Fits to these of the measurements.
    std::vector<FittedParameter> fit(const Rows& rows);
    /// What a fit to `known` gives for `others`, in their units.
    std::vector<double> predict_from(const Rows& known, const Rows& others);

private:
    using Values = ResponseSurface::Values;
    struct Solution {
        Values values;
        std::vector<Estimate> estimates;
        double cost = HUGE_VAL;
        std::size_t design = 0;
        bool design_settled = false;
    };
    /// The model with one choice of the descriptors that are pushed, which no number can stand for.
    struct Design {
        std::string pushed;
        ResponseSurface surface;
        std::vector<bool> explored; ///< by row
    };

    Rows informative(const Rows& rows) const;
    bool tells_designs_apart(const Rows& rows) const;
    Solution solve(const Rows& rows);
    Solution solve_for(Design& design, const Rows& rows);
    void explore(Design& design, const Rows& rows);
    /// The best that the surface offers, if each row's time is its estimate times its `correction`.
    Solution search(const ResponseSurface& surface, const Rows& rows, const std::vector<double>& corrections) const;
    std::vector<double> errors_of(const Rows& rows, std::vector<double> times) const;
    Values positions_of(const Values& values) const;

    const std::vector<Measurement> measurements_;
    const std::vector<double> deviations_;
    const std::function<void()> progress_;
    const std::vector<Knob> knobs_;
    Values start_;
    std::vector<Unknown> unknowns_;
    std::vector<Design> designs_; ///< the first is that of the start
};

} // namespace rnicsim
