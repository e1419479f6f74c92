#include <rnicsim/tlm/range_check.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>

#include <fmt/format.h>
#include <systemc>

#include <algorithm>

namespace rnicsim {

void RangeCheck::refuse(std::string_view name, const std::string& wanted) const {
    const sc_core::sc_object* module = sc_core::sc_get_current_object();
    std::string path = module != nullptr ? fmt::format("{}: ", module->name()) : "";
    for (const std::string_view group : groups_) path += fmt::format("{}.", group);
    throw InputError(fmt::format("{}{} must be {}", path, name, wanted));
}

void RangeCheck::add(std::string_view name, Duration& value, Range<Duration> range, std::string_view /*help*/) {
    if (value < range.least || value > range.most)
        refuse(name, fmt::format("from {} to {}", format_duration(range.least), format_duration(range.most)));
}

void RangeCheck::add(std::string_view name, BitRate& value, Range<BitRate> range, std::string_view /*help*/) {
    if (!(value.bits_per_second >= range.least.bits_per_second && value.bits_per_second <= range.most.bits_per_second))
        refuse(name,
               fmt::format("from {} to {} Gb/s", range.least.bits_per_second / 1e9, range.most.bits_per_second / 1e9));
}

void RangeCheck::add(std::string_view name, double& value, Range<double> range, std::string_view /*help*/) {
    if (!(value >= range.least && value <= range.most))
        refuse(name, fmt::format("from {} to {}", range.least, range.most));
}

void RangeCheck::add(std::string_view name, std::uint32_t& value, Range<std::uint32_t> range, std::string_view help) {
    std::uint64_t wide = value;
    add_size(name, wide, {range.least, range.most}, help);
}

void RangeCheck::add_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                          std::string_view /*help*/) {
    if (bytes < range.least || bytes > range.most) refuse(name, fmt::format("from {} to {}", range.least, range.most));
}

void RangeCheck::add_binary_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                                 std::string_view help) {
    add_size(name, bytes, range, help);
    if (!std::has_single_bit(bytes)) refuse(name, "a power of two");
}

void RangeCheck::add_choice(std::string_view name, std::string& value, const std::vector<std::string_view>& choices,
                            std::string_view /*help*/) {
    if (!choices.empty() && std::ranges::count(choices, value) == 0)
        refuse(name, fmt::format("one of {}", fmt::join(choices, ", ")));
}

} // namespace rnicsim
