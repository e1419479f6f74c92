#pragma once

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/studies/measurements.hpp>

#include <set>

namespace rnicsim {

/// The paths of the parameters that the user has chosen.
struct GivenParameters {
    std::set<std::string> fixed;     ///< must stay; results that rule one out are refused
    std::set<std::string> compared;  ///< must stay, however they suit the results
    std::set<std::string> suggested; ///< stay unless the results rule them out
};

/// Sets what the measurements state or imply outright: the link's kind, rate and MTU, and the PCI Express link.
/// Returns the paths set. Throws InputError.
std::vector<std::string> adopt_link(Scenario& scenario, const std::vector<Measurement>& measurements,
                                    const GivenParameters& given);

} // namespace rnicsim
