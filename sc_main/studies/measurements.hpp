#pragma once

#include <rnicsim/driver/perf/perf_test.hpp>

#include <string>

namespace rnicsim {

/// A latency's 99th and 99.9th percentiles, in microseconds.
struct Tail {
    std::optional<double> p99;
    std::optional<double> p999;
};

/// One row of a perftest report, with the settings that it was taken under.
struct Measurement {
    std::string test;            ///< "write_bw"
    driver::PerfOptions options; ///< completed, with one size
    double value = 0;            ///< microseconds or Gb/s
    bool is_average = false;     ///< a latency that is the mean and not the typical one
    std::optional<bool> infiniband;
    Tail tail;

    std::uint32_t bytes() const { return options.sizes.at(0); }
    /// A figure in its unit as a time, or the reverse.
    double as_time(double figure) const { return options.latency ? figure : 1 / figure; }
    double percent_error(double prediction) const { return 100 * (prediction / value - 1); }
};

inline constexpr std::size_t most_measurements = 2000;

/// Reads perftest's terminal output or JSON, with anything else between, or a CSV table of measurements. Tests that
/// the model has no counterpart for are skipped with a note. Throws InputError.
std::vector<Measurement> parse_measurements(std::string_view text, const std::string& name,
                                            std::vector<std::string>& notes);

} // namespace rnicsim
