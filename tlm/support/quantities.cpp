#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

namespace rnicsim {
namespace {

struct Quantity {
    long double number = 0; ///< wide enough for any 64-bit integer
    std::string unit;
    bool point_may_group = false; ///< as in "64.000"
};

[[noreturn]] void refuse(std::string_view text, std::string_view why) {
    throw InputError(fmt::format("{} {}", in_quotes(text), why));
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_any_of(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), text) != words.end();
}

bool means_bytes(std::string_view unit) { return is_any_of(lower_case(trim(unit)), {"", "b", "byte", "bytes"}); }

/// Drops the marks that can only be grouping, and spells micro as 'u'.
std::string without_ornaments(std::string_view typed) {
    std::string text(trim(typed));
    constexpr std::array<std::array<std::string_view, 2>, 5> spellings{
        {{"\u00b5", "u"}, {"\u03bc", "u"}, {"\u00a0", " "}, {"\u202f", " "}, {"\u2019", "'"}}};
    for (const auto& [from, to] : spellings) {
        for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos;) text.replace(at, from.size(), to);
    }
    const auto digit_at = [&](std::size_t at) { return at < text.size() && is_digit(text[at]); };
    for (std::size_t i = 1; i < text.size(); ++i) {
        const bool three_follow = digit_at(i + 1) && digit_at(i + 2) && digit_at(i + 3) && !digit_at(i + 4);
        const bool groups = text[i] == '_' || ((text[i] == ' ' || text[i] == '\'') && three_follow);
        if (groups && digit_at(i - 1)) text.erase(i, 1);
    }
    return text;
}

/// Turns "1,5" into "1.5" and "1,000,000" into "1000000". Only a whole number settles what "1,500" means.
void resolve_commas(std::string& text, std::string_view typed, bool whole_if_bare) {
    const std::size_t end = std::min(text.find_first_not_of("+-0123456789,"), text.size());
    const std::size_t first = text.find(',');
    if (first >= end) return;
    const auto commas = static_cast<std::size_t>(std::count(text.begin(), text.begin() + end, ','));
    bool grouped = first > 0 && first <= 3 && text[0] != '0' && end - first == 4 * commas;
    for (std::size_t at = first; grouped && at < end; at += 4) grouped = text[at] == ',';
    if (!grouped) {
        text[first] = '.';
    } else if (commas > 1 || text[end] == '.' || (end < text.size() ? means_bytes(text.substr(end)) : whole_if_bare)) {
        text.erase(std::remove(text.begin(), text.begin() + end, ','), text.begin() + end);
    } else {
        refuse(typed, "is ambiguous: leave the comma out, or write a decimal point");
    }
}

Quantity split_quantity(std::string_view typed, bool whole_if_bare = false) {
    constexpr std::size_t longest = 100;
    if (typed.size() > longest) refuse(typed, "is too long for a number");
    std::string text = without_ornaments(typed);
    if (text.starts_with('+')) text.erase(0, 1);
    resolve_commas(text, typed, whole_if_bare);
    const char* const end = text.data() + text.size();
    Quantity quantity;
    std::from_chars_result parsed{};
    if (text.starts_with("0x") || text.starts_with("0X")) {
        std::uint64_t value = 0;
        parsed = std::from_chars(text.data() + 2, end, value, 16);
        quantity.number = static_cast<long double>(value);
    } else {
        parsed = std::from_chars(text.data(), end, quantity.number);
    }
    if (parsed.ec != std::errc{} || !std::isfinite(quantity.number)) refuse(typed, "is not a number");
    quantity.unit = trim({parsed.ptr, end});
    const std::string_view digits(text.data(), parsed.ptr);
    quantity.point_may_group = digits.ends_with(".000") && digits.size() <= 7 && quantity.number >= 1;
    if (quantity.unit.starts_with('.')) refuse(typed, "has more than one decimal point");
    return quantity;
}

std::uint64_t whole_number(std::string_view text, long double number) {
    if (number < 0) refuse(text, "is negative");
    if (number > static_cast<long double>(UINT64_MAX)) refuse(text, "is too large");
    if (std::abs(number - std::round(number)) > 1e-6L) refuse(text, "is not a whole number");
    return static_cast<std::uint64_t>(std::round(number));
}

/// For a count, in which a point before three zeros would make no difference unless it grouped thousands.
std::uint64_t plain_count(std::string_view text, const Quantity& quantity) {
    const std::uint64_t count = whole_number(text, quantity.number);
    if (quantity.point_may_group) refuse(text, fmt::format("is ambiguous: write {0} or {0}000", count));
    return count;
}

/// Takes k, M, G or T, and a following i, off the front of a unit. Returns the factor.
long double take_prefix(std::string& unit, long double base) {
    const std::size_t power = unit.empty() ? std::string::npos : std::string_view("kmgt").find(lower_case(unit)[0]);
    if (power == std::string::npos) return 1;
    const bool binary = unit.size() > 1 && (unit[1] == 'i' || unit[1] == 'I');
    unit.erase(0, binary ? 2 : 1);
    return std::pow(binary ? 1024 : base, power + 1);
}

std::optional<long double> picoseconds_in(std::string_view unit) {
    constexpr std::array<std::array<std::string_view, 2>, 5> prefixes{
        {{"p", "pico"}, {"n", "nano"}, {"u", "micro"}, {"m", "milli"}, {"", ""}}};
    long double factor = 1;
    for (const auto& spellings : prefixes) {
        for (const std::string_view prefix : spellings) {
            if (!unit.starts_with(prefix)) continue;
            if (is_any_of(unit.substr(prefix.size()), {"s", "sec", "secs", "second", "seconds"})) return factor;
        }
        factor *= 1000;
    }
    if (is_any_of(unit, {"min", "minute", "minutes"})) return 60e12L;
    return std::nullopt;
}

} // namespace

Duration parse_duration(std::string_view text, std::string_view default_unit) {
    const Quantity quantity = split_quantity(text);
    const std::string unit = lower_case(quantity.unit.empty() ? without_ornaments(default_unit) : quantity.unit);
    if (unit.empty() && quantity.number == 0) return {};
    const auto factor = picoseconds_in(unit);
    if (!factor) refuse(text, "needs a unit of time: ps, ns, us, ms or s");
    const std::uint64_t picoseconds = whole_number(text, std::round(quantity.number * *factor));
    if (picoseconds > 1'000'000'000'000'000'000) refuse(text, "is longer than the limit of 1000000 s");
    return Duration{picoseconds};
}

BitRate parse_bit_rate(std::string_view text) {
    Quantity quantity = split_quantity(text);
    std::erase(quantity.unit, ' ');
    if (quantity.number < 0) refuse(text, "is negative");
    if (quantity.number == 0) return {};
    const long double factor = take_prefix(quantity.unit, 1000);
    if (quantity.unit == "BPS") refuse(text, "could mean bits or bytes: write Gb/s or GB/s");
    std::string unit = lower_case(quantity.unit);
    for (const std::string_view per_second : {"/sec", "/s", "ps"}) {
        if (unit.ends_with(per_second)) unit.resize(unit.size() - per_second.size());
    }
    const bool bytes = is_any_of(unit, {"byte", "bytes"}) || (unit == "b" && quantity.unit[0] == 'B');
    const bool bits = is_any_of(unit, {"b", "bit", "bits"}) || (factor > 1 && is_any_of(unit, {"", "be", "e"}));
    if (!bytes && !bits) refuse(text, "needs a unit of rate, such as Gb/s or GB/s");
    return {static_cast<double>(quantity.number * factor * (bytes ? 8 : 1))};
}

std::uint64_t parse_size(std::string_view text, std::string_view default_unit) {
    Quantity quantity = split_quantity(text, means_bytes(default_unit));
    if (quantity.unit.empty()) quantity.unit = default_unit;
    const long double factor = take_prefix(quantity.unit, 1024);
    if (!means_bytes(quantity.unit)) refuse(text, "needs a unit of size: B, KiB, MiB or GiB");
    return factor > 1 ? whole_number(text, std::round(quantity.number * factor)) : plain_count(text, quantity);
}

std::uint64_t parse_integer(std::string_view text) {
    const Quantity quantity = split_quantity(text, true);
    if (!quantity.unit.empty()) refuse(text, "is not a whole number");
    return plain_count(text, quantity);
}

double parse_real(std::string_view text) {
    const Quantity quantity = split_quantity(text);
    if (!is_any_of(quantity.unit, {"", "%"})) refuse(text, "is not a plain number or a percentage");
    return static_cast<double>(quantity.unit.empty() ? quantity.number : quantity.number / 100);
}

bool parse_boolean(std::string_view text) {
    const std::string word = lower_case(trim(text));
    if (is_any_of(word, {"true", "on", "yes", "1"})) return true;
    if (is_any_of(word, {"false", "off", "no", "0"})) return false;
    refuse(text, "is neither true nor false");
}

std::string format_duration(Duration duration) {
    constexpr std::array<std::string_view, 5> units{"ps", "ns", "us", "ms", "s"};
    if (duration == Duration::zero()) return "0 ns";
    std::size_t unit = 0;
    std::int64_t scale = 1;
    for (; unit + 1 < units.size() && duration.count() / scale >= 1000; ++unit) scale *= 1000;
    return fmt::format("{} {}", static_cast<double>(duration.count()) / static_cast<double>(scale), units[unit]);
}

std::string format_bit_rate(BitRate rate) {
    const bool slow = rate.bits_per_second > 0 && rate.bits_per_second < 1e9;
    return fmt::format("{} {}b/s", rate.bits_per_second / (slow ? 1e6 : 1e9), slow ? 'M' : 'G');
}

std::string format_size(std::uint64_t bytes) {
    constexpr std::array<std::string_view, 5> units{"B", "KiB", "MiB", "GiB", "TiB"};
    std::size_t unit = 0;
    for (; unit + 1 < units.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
    return fmt::format("{} {}", bytes, units[unit]);
}

} // namespace rnicsim
