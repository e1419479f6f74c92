#pragma once

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/studies/measurements.hpp>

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

/// Moves a few physical parameters of `scenario`, within plausible bounds and no further than the measurements call
/// for, to where the relative errors are least. `progress` hears each step's number.
std::vector<FittedParameter> fit(Scenario& scenario, const std::vector<Measurement>& measurements,
                                 const std::function<void(unsigned step)>& progress);

} // namespace rnicsim
