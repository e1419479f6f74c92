#pragma once

#include <rnicsim/support/time.hpp>

#include <optional>
#include <string>
#include <vector>

namespace rnicsim {

/// Which waves to write, and where. Each member is what one command-line option says.
struct WaveOptions {
    std::string vcd{};                      ///< --vcd
    std::string fst{};                      ///< --fst
    std::string layout{};                   ///< --gtkw
    std::vector<std::string> modules{};     ///< --wave-modules; empty for all
    Time from{};                            ///< --wave-from
    Time to = never;                        ///< --wave-to
    std::optional<Duration> before_error{}; ///< --wave-before-error
    std::optional<std::uint64_t> follow{};  ///< --follow: a send request's id
    std::string follow_host{};              ///< the host that posts it, such as "host1"; empty for any
};

} // namespace rnicsim
