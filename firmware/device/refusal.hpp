#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <fmt/core.h>

#include <stdexcept>

namespace rnicsim::device {

/// Thrown where the driver's input breaks a rule, and caught by the module that took the input.
struct Refusal : std::runtime_error {
    Refusal(Error error, std::string_view rule, const std::string& detail)
        : std::runtime_error(detail), error(error), rule(rule) {}

    Error error;
    std::string_view rule; ///< a literal
};

/// The end of a diagnosis of a limit that `parameter`, a name below adapter.limits, sets. Empty if that is.
std::string advice_to_raise(std::string_view parameter);

[[noreturn]] void throw_refusal(Error error, std::string_view rule, fmt::string_view format, fmt::format_args values);

template <typename... Values>
[[noreturn]] void refuse(Error error, std::string_view rule, fmt::format_string<const Values&...> detail,
                         const Values&... values) {
    throw_refusal(error, rule, detail, fmt::make_format_args(values...));
}

/// Refuses the input as invalid unless `condition` holds.
template <typename... Values>
void require(bool condition, std::string_view rule, fmt::format_string<const Values&...> detail,
             const Values&... values) {
    if (!condition) [[unlikely]]
        throw_refusal(Error::invalid, rule, detail, fmt::make_format_args(values...));
}

} // namespace rnicsim::device
