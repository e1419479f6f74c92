#include <rnicsim/roce/congestion_control.hpp>

#include <stdexcept>

namespace rnicsim::roce {

#define RNICSIM_ALGORITHM(name) std::unique_ptr<CongestionControl> make_##name(const Transport::Settings&);
#include <congestion_algorithms.inc>
#undef RNICSIM_ALGORITHM

namespace {

struct Algorithm {
    std::string_view name;
    CongestionControlFactory make;
};

constexpr std::array algorithms{
    Algorithm{"none", nullptr},
#define RNICSIM_ALGORITHM(name) Algorithm{#name, make_##name},
#include <congestion_algorithms.inc>
#undef RNICSIM_ALGORITHM
};

} // namespace

std::vector<std::string_view> congestion_control_names() {
    std::vector<std::string_view> names;
    names.reserve(algorithms.size());
    for (const Algorithm& algorithm : algorithms) names.push_back(algorithm.name);
    return names;
}

CongestionControlFactory find_congestion_control(std::string_view name) {
    std::string known;
    for (const Algorithm& algorithm : algorithms) {
        if (algorithm.name == name) return algorithm.make;
        known.append(known.empty() ? "" : ", ").append(algorithm.name);
    }
    throw std::invalid_argument("unknown congestion control \"" + std::string(name) + "\"; choose from " + known);
}

} // namespace rnicsim::roce
