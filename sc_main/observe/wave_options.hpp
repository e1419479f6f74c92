#pragma once

#include <rnicsim/observe/wave_signal.hpp>
#include <rnicsim/support/time.hpp>

#include <optional>
#include <string>
#include <vector>

namespace rnicsim {

/// Which waves to write, and where. Most members are what one command-line option says.
struct WaveOptions {
    std::string vcd{};                            ///< --vcd
    std::string fst{};                            ///< --fst
    std::string layout{};                         ///< --gtkw
    std::vector<std::string> modules{};           ///< --wave-modules; empty for all
    Time from{};                                  ///< --wave-from
    Time to = never;                              ///< --wave-to
    std::optional<Duration> before_error{};       ///< --wave-before-error
    std::optional<std::uint64_t> follow{};        ///< --follow: a send request's id
    std::string follow_host{};                    ///< the host that posts it, such as "host1"; empty for any
    std::vector<WaveSignal> signals{};            ///< your own, which the VCD and FST get in the scope "signals"
    sc_core::sc_trace_file* trace_file = nullptr; ///< your own, which gets the probes of `modules`
    std::vector<std::string> queues{};            ///< --wave-queues, such as "qp18"; empty for the first few
};

} // namespace rnicsim
