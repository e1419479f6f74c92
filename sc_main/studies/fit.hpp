#pragma once

#include <rnicsim/studies/least_squares.hpp>
#include <rnicsim/studies/response_surface.hpp>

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

    /// `progress` is called before each step. The measurements must outlive this.
    Fitter(const Scenario& start, const std::vector<Measurement>& measurements, std::function<void()> progress);

    /// Fits to these of the measurements.
    std::vector<FittedParameter> fit(const Rows& rows);
    /// What a fit to `known` gives for `others`, in their units.
    std::vector<double> predict_from(const Rows& known, const Rows& others);

private:
    using Values = ResponseSurface::Values;
    struct Solution {
        Values values;
        std::vector<Estimate> estimates;
    };

    Rows informative(const Rows& rows) const;
    void explore(const Rows& rows);
    Solution solve(const Rows& rows);
    /// The best that the surface offers, if each row's time is its estimate times its `correction`.
    Solution search(const Rows& rows, const std::vector<double>& corrections) const;
    std::vector<double> errors_of(const Rows& rows, std::vector<double> times) const;
    Values positions_of(const Values& values) const;

    const std::vector<Measurement>& measurements_;
    const std::function<void()> progress_;
    const std::vector<Knob> knobs_;
    Values start_;
    std::vector<Unknown> unknowns_;
    ResponseSurface surface_;
    std::vector<bool> explored_; ///< by row
};

} // namespace rnicsim
