#pragma once

#include <rnicsim/scenario/settings_file.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>

namespace rnicsim {

/// perftest's tests, without "ib_".
inline constexpr auto perf_test_names = std::to_array<std::string_view>(
    {"send_lat", "send_bw", "write_lat", "write_bw", "read_lat", "read_bw", "atomic_lat", "atomic_bw"});

/// Of the errors of predictions, in percent.
struct ErrorSummary {
    std::size_t points = 0;
    double median = 0;
    double p90 = 0; ///< nine in ten are within it
};

/// What a preset says of itself: which tests and sizes were measured, and how well results were predicted that had
/// been left out of its fit. It changes no result.
class PresetRecord {
public:
    enum class LeftOut : std::uint8_t { operations, sizes };

    static bool has_key(std::string_view path);
    /// A key of another file than the last starts a new record. Throws InputError.
    void read(const Setting& setting, const std::string& file);
    /// `test` is like "write_bw".
    void add_measured(const std::string& test, std::vector<std::uint32_t> sizes);
    /// A bandwidth test could have so many requests outstanding.
    void add_depth(std::uint64_t requests) { deepest_ = std::max(deepest_, requests); }
    void set_error(LeftOut left_out, bool latency, const ErrorSummary& error);
    /// "measured", "assumed", or "partial" for a preset that sets only a few values and is added to another.
    std::string_view basis() const { return assumed_ ? "assumed" : measured_.empty() ? "partial" : "measured"; }
    /// The lines of a preset.
    std::string text() const;

    /// What the user should know of these results. Empty if they were measured, or if there is no record.
    std::string caveat(const std::string& test, std::span<const std::uint32_t> sizes, std::uint64_t outstanding) const;

private:
    using SizeRanges = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

    static SizeRanges parse_ranges(std::string_view text);
    static std::string text_of(const SizeRanges& ranges);
    std::string error_clause(LeftOut left_out, bool latency) const;

    std::string file_;
    std::string earlier_file_; ///< with a record too, whose other values still hold
    std::uint64_t deepest_ = 0;
    bool assumed_ = false;
    std::map<std::string, SizeRanges> measured_; ///< by test
    std::map<std::string, double> errors_;       ///< by key
};

} // namespace rnicsim
