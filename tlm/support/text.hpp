/// Helpers for reading what people type, and for telling them what is wrong with it.
#pragma once

#include <rnicsim/support/input_error.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// In quotes, cut short, and with control characters made harmless.
std::string in_quotes(std::string_view text);

/// "1 byte" or "2 bytes".
inline std::string counted(std::uint64_t count, const char* noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// The name that `text` was most likely meant to be. For dotted names, leading parts may be missing.
std::string_view nearest_name(std::string_view text, std::span<const std::string_view> names);

/// Where `text` is in `choices`, whatever its case and with '-' and '_' alike. Throws InputError, listing them.
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices);

/// Whether a dotted name, or any run of its parts, matches `pattern`, in which '*' stands for any text.
bool name_matches(std::string_view pattern, std::string_view name);

/// Runs `action`, and puts "`place`: " in front of any InputError from it.
template <typename Action>
decltype(auto) in_context(std::string_view place, Action&& action) {
    try {
        return action();
    } catch (const InputError& error) {
        throw InputError(std::string(place) + ": " + error.what());
    }
}

/// A text file as UTF-8 with '\n' line ends, from that or UTF-16, with or without a byte order mark.
std::string read_text_file(const std::string& path, std::size_t size_limit);

} // namespace rnicsim
