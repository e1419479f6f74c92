#include <rnicsim/scenario/preset_record.hpp>

#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace rnicsim {
namespace {

constexpr std::string_view measured_prefix = "measured.";
constexpr std::string_view depth_key = "measured.most_outstanding";
constexpr std::string_view error_prefix = "expected_error.";
/// What lies this close to something measured is as good as measured.
constexpr std::uint64_t widest_step = 4;
/// The width of a band of sizes that a fit leaves out.
constexpr std::uint64_t band = 16;
constexpr auto error_keys = std::to_array<std::string_view>(
    {"other_operations.bandwidth.median_percent", "other_operations.bandwidth.p90_percent",
     "other_operations.latency.median_percent", "other_operations.latency.p90_percent",
     "other_sizes.bandwidth.median_percent", "other_sizes.bandwidth.p90_percent", "other_sizes.latency.median_percent",
     "other_sizes.latency.p90_percent"});

/// Those of the median and of the ninth decile.
std::pair<std::string, std::string> error_keys_of(PresetRecord::LeftOut left_out, bool latency) {
    const std::size_t first = std::size_t{4} * raw(left_out) + (latency ? 2 : 0);
    return {std::string(error_keys.at(first)), std::string(error_keys.at(first + 1))};
}

} // namespace

bool PresetRecord::has_key(std::string_view path) {
    return path == "assumed" || path.starts_with(measured_prefix) || path.starts_with(error_prefix);
}

void PresetRecord::read(const Setting& setting, const std::string& file) {
    if (file != file_) {
        earlier_file_ = std::exchange(*this, {}).file_;
        file_ = file;
    }
    const std::string_view path = setting.path;
    if (setting.in_array) throw InputError(setting.path + " takes one value, not a list");
    if (path == "assumed") {
        assumed_ = parse_boolean(setting.value);
    } else if (path == depth_key) {
        deepest_ = parse_integer(setting.value);
    } else if (path.starts_with(measured_prefix)) {
        const std::string_view test =
            perf_test_names.at(parse_choice(path.substr(measured_prefix.size()), perf_test_names));
        measured_[std::string(test)] = parse_ranges(setting.value);
    } else {
        const std::size_t key = parse_choice(path.substr(error_prefix.size()), error_keys);
        // The key's name says that it is a percentage.
        const double percent = parse_real(setting.value) * (trim(setting.value).ends_with('%') ? 100 : 1);
        if (percent < 0) throw InputError(setting.path + " cannot be below 0");
        errors_[std::string(error_keys.at(key))] = percent;
    }
}

PresetRecord::SizeRanges PresetRecord::parse_ranges(std::string_view text) {
    constexpr std::string_view joint = " to ";
    SizeRanges ranges;
    for (std::size_t at = 0, end = 0; end != std::string_view::npos; at = end + 2) {
        end = text.find(", ", at);
        const std::string_view range = text.substr(at, end - at);
        const std::size_t middle = range.find(joint);
        const std::uint64_t least = parse_size(trim(range.substr(0, middle)));
        const std::uint64_t most =
            middle == std::string_view::npos ? least : parse_size(trim(range.substr(middle + joint.size())));
        if (most < least) throw InputError(in_quotes(range) + " ends below its start");
        ranges.emplace_back(least, most);
    }
    return ranges;
}

std::string PresetRecord::text_of(const SizeRanges& ranges) {
    std::string text;
    for (const auto& [least, most] : ranges)
        text += (text.empty() ? "" : ", ") + format_size(least) + (most == least ? "" : " to " + format_size(most));
    return text;
}

void PresetRecord::add_measured(const std::string& test, std::vector<std::uint32_t> sizes) {
    std::ranges::sort(sizes);
    SizeRanges& ranges = measured_[test];
    for (const std::uint32_t size : sizes) {
        if (ranges.empty() || size > widest_step * ranges.back().second) ranges.emplace_back(size, size);
        ranges.back().second = size;
    }
}

void PresetRecord::set_error(LeftOut left_out, bool latency, const ErrorSummary& error) {
    const auto [median, p90] = error_keys_of(left_out, latency);
    errors_[median] = error.median;
    errors_[p90] = error.p90;
}

std::string PresetRecord::error_clause(LeftOut left_out, bool latency) const {
    const auto [median, p90] = error_keys_of(left_out, latency);
    const std::string what = fmt::format("the {} of other {}", latency ? "latency" : "bandwidth",
                                         left_out == LeftOut::sizes ? "sizes" : "operations");
    if (!errors_.contains(median)) return fmt::format("how well it predicts {} is unknown", what);
    return fmt::format("for {}, expect {:.1f}% of error at the median", what, errors_.at(median)) +
           (errors_.contains(p90) ? fmt::format(", and nine in ten within {:.1f}%", errors_.at(p90)) : "");
}

std::string PresetRecord::text() const {
    std::string text;
    for (const auto& [test, ranges] : measured_)
        text += fmt::format("{}{} = \"{}\"\n", measured_prefix, test, text_of(ranges));
    if (deepest_ != 0) text += fmt::format("{} = {}\n", depth_key, deepest_);
    for (const auto& [key, percent] : errors_) text += fmt::format("{}{} = {:.1f}\n", error_prefix, key, percent);
    return text;
}

std::string PresetRecord::caveat(const std::string& test, std::span<const std::uint32_t> sizes,
                                 std::uint64_t outstanding) const {
    if (!earlier_file_.empty())
        return fmt::format("{} is laid over {}, so no measurement stands behind these figures", file_, earlier_file_);
    if (assumed_) return file_ + " is assumed: no measurement stands behind these figures";
    if (measured_.empty()) return {};
    const bool latency = test.ends_with("_lat");
    if (std::ranges::none_of(measured_,
                             [latency](const auto& other) { return other.first.ends_with("_lat") == latency; }))
        return fmt::format("{} was fitted to no {} test, so these figures are assumed", file_,
                           latency ? "latency" : "bandwidth");
    if (!latency && deepest_ != 0 && outstanding / widest_step > deepest_)
        return fmt::format("{} was fitted to tests with up to {} outstanding, and this one has {} requests; how well "
                           "it predicts that is unknown",
                           file_, deepest_, outstanding);

    const auto found = measured_.find(test);
    if (found == measured_.end())
        return fmt::format("{} was not fitted to {}; {}", file_, test, error_clause(LeftOut::operations, latency));
    const SizeRanges& ranges = found->second;
    const auto are_within = [&](std::uint64_t factor) {
        return std::ranges::all_of(sizes, [&](std::uint64_t size) {
            return std::ranges::any_of(ranges, [=](const auto& range) {
                return range.first <= size * factor && size / factor <= range.second;
            });
        });
    };
    if (are_within(1)) return {};
    return fmt::format("{} was fitted to {} only at {}; {}", file_, test, text_of(ranges),
                       are_within(band) ? error_clause(LeftOut::sizes, latency)
                                        : "how well it predicts sizes so far from those is unknown");
}

} // namespace rnicsim
