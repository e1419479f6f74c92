#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <memory>

namespace rnicsim {
namespace {

template <typename T>
T magnitude(T value) {
    return value;
}
double magnitude(BitRate rate) { return rate.bits_per_second; }

Duration parse_duration_or_never(std::string_view text) {
    return lower_case(trim(text)) == "never" ? never : parse_duration(text);
}
std::uint64_t parse_size_in_bytes(std::string_view text) { return parse_size(text); }
std::uint64_t parse_binary_size(std::string_view text) {
    const std::uint64_t bytes = parse_size(text);
    if ((bytes & (bytes - 1)) != 0) throw InputError(in_quotes(text) + " is not a power of two");
    return bytes;
}

std::string format_duration_or_never(Duration value) { return value == never ? "never" : format_duration(value); }
std::string format_real(double value) { return fmt::format("{}", value); }
std::string format_decimal(std::uint64_t value) { return std::to_string(value); }
std::string format_hexadecimal(std::uint64_t value) { return fmt::format("{:#x}", value); }

} // namespace

const ParameterTable::Entry& ParameterTable::at(std::string_view path) const {
    std::vector<std::string_view> paths;
    for (const Entry& entry : entries_) {
        if (entry.path == path) return entry;
        paths.emplace_back(entry.path);
    }
    throw InputError(
        fmt::format("unknown parameter {}; did you mean '{}'?", in_quotes(path), nearest_name(path, paths)));
}

void ParameterTable::set(std::string_view path, std::string_view value) const {
    const Entry& entry = at(path);
    in_context(path, [&] { entry.set(value); });
}

bool ParameterTable::leaves_out(std::string_view name) const {
    const std::string& prefix = prefixes_.back();
    return !only_.empty() &&
           (only_.size() != prefix.size() + name.size() || !only_.ends_with(name) || !only_.starts_with(prefix));
}

template <typename T, typename Parsed, typename Shown>
void ParameterTable::add_ranged(std::string_view name, T& value, Range<T> range, std::string_view help,
                                Parsed (*parse)(std::string_view), std::string (*format)(Shown)) {
    if (leaves_out(name)) return;
    const std::string range_text = format(range.least) + " to " + format(range.most);
    const auto set = [&value, range, range_text, parse](std::string_view text) {
        const Parsed parsed = parse(text);
        if (magnitude(parsed) < magnitude(range.least) || magnitude(parsed) > magnitude(range.most)) {
            throw InputError(in_quotes(text) + " is outside the range " + range_text);
        }
        value = static_cast<T>(parsed);
    };
    const auto get = [&value, format] { return format(value); };
    entries_.push_back({prefixes_.back() + std::string(name), range_text, std::string(help), get, set});
}

void ParameterTable::add(std::string_view name, Duration& value, Range<Duration> range, std::string_view help) {
    add_ranged(name, value, range, help, parse_duration_or_never, format_duration_or_never);
}

void ParameterTable::add(std::string_view name, BitRate& value, Range<BitRate> range, std::string_view help) {
    add_ranged(name, value, range, help, parse_bit_rate, format_bit_rate);
}

void ParameterTable::add(std::string_view name, double& value, Range<double> range, std::string_view help) {
    add_ranged(name, value, range, help, parse_real, format_real);
}

void ParameterTable::add(std::string_view name, std::uint32_t& value, Range<std::uint32_t> range,
                         std::string_view help) {
    add_ranged(name, value, range, help, parse_integer, format_decimal);
}

void ParameterTable::add_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                              std::string_view help) {
    add_ranged(name, bytes, range, help, parse_size_in_bytes, format_size);
}

void ParameterTable::add_binary_size(std::string_view name, std::uint64_t& bytes, Range<std::uint64_t> range,
                                     std::string_view help) {
    if (leaves_out(name)) return;
    add_ranged(name, bytes, range, help, parse_binary_size, format_size);
    entries_.back().range += ", a power of two";
}

void ParameterTable::add_hex(std::string_view name, std::uint64_t& value, Range<std::uint64_t> range,
                             std::string_view help) {
    add_ranged(name, value, range, help, parse_integer, format_hexadecimal);
}

void ParameterTable::add(std::string_view name, bool& value, std::string_view help) {
    if (leaves_out(name)) return;
    entries_.push_back({prefixes_.back() + std::string(name), "true, false", std::string(help),
                        [&value] { return value ? "true" : "false"; },
                        [&value](std::string_view text) { value = parse_boolean(text); }});
}

void ParameterTable::add_choice(std::string_view name, std::string& value, const std::vector<std::string_view>& choices,
                                std::string_view help) {
    if (leaves_out(name)) return;
    const auto set = [&value, owned = std::vector<std::string>(choices.begin(), choices.end())](std::string_view text) {
        const std::vector<std::string_view> names(owned.begin(), owned.end());
        value = names.empty() ? text : names[parse_choice(text, names)];
    };
    entries_.push_back({prefixes_.back() + std::string(name),
                        choices.empty() ? "text" : fmt::to_string(fmt::join(choices, ", ")), std::string(help),
                        [&value] { return value; }, set});
}

template <typename T, typename AddPlain>
void ParameterTable::add_automatic(std::string_view name, std::optional<T>& value, AddPlain add_plain) {
    if (leaves_out(name)) return;
    constexpr std::string_view automatic = "auto";
    const auto plain = std::make_shared<T>();
    add_plain(*plain);
    Entry& entry = entries_.back();
    entry.range = fmt::format("{}, or {}", automatic, entry.range);
    entry.get = [&value, plain, automatic, get = std::move(entry.get)] {
        *plain = value.value_or(0);
        return value ? get() : std::string(automatic);
    };
    entry.set = [&value, plain, automatic, set = std::move(entry.set)](std::string_view text) {
        if (lower_case(trim(text)) == automatic) return value.reset();
        set(text);
        value = *plain;
    };
}

void ParameterTable::add(std::string_view name, std::optional<std::uint32_t>& value, Range<std::uint32_t> range,
                         std::string_view help) {
    add_automatic(name, value, [&](std::uint32_t& plain) { add(name, plain, range, help); });
}

void ParameterTable::add_size(std::string_view name, std::optional<std::uint64_t>& bytes, Range<std::uint64_t> range,
                              std::string_view help) {
    add_automatic(name, bytes, [&](std::uint64_t& plain) { add_size(name, plain, range, help); });
}

void ParameterTable::add_binary_size(std::string_view name, std::optional<std::uint64_t>& bytes,
                                     Range<std::uint64_t> range, std::string_view help) {
    add_automatic(name, bytes, [&](std::uint64_t& plain) { add_binary_size(name, plain, range, help); });
}

void ParameterTable::enter(std::string_view group_name) {
    prefixes_.push_back(prefixes_.back() + std::string(group_name) + '.');
}

void ParameterTable::leave() { prefixes_.pop_back(); }

} // namespace rnicsim
