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

/// Where the bandwidth of large messages levels off.
struct Plateau {
    enum class Limit : std::uint8_t { link, pcie, host };
    double gigabits;
    Limit limit; ///< in the model; the results alone cannot tell PCI Express from the host behind it

    /// Whether `memory.bandwidth` can stand for it, with room to be fitted.
    bool is_set_by_memory() const { return limit == Limit::host && gigabits > 2; }
};

/// Nothing if no bandwidth test had enough bytes in flight to show it.
std::optional<Plateau> plateau_of(const Scenario& scenario, const std::vector<Measurement>& measurements);

/// Sets what the measurements state or imply outright: the link's kind, rate and MTU, the PCI Express link, and a host
/// that is slower than both. Returns the paths set. Throws InputError.
std::vector<std::string> adopt_link(Scenario& scenario, const std::vector<Measurement>& measurements,
                                    const GivenParameters& given);

} // namespace rnicsim
