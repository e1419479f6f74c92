#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

namespace rnicsim::roce {

/// A broken rule, before it is known whose it is and what follows from it.
struct Violation {
    std::string_view rule;
    std::string detail;
    std::optional<std::uint32_t> sge; ///< the offending element, if one is to blame
};

/// Empty if all is well.
using Verdict = std::optional<Violation>;

template <typename... Values>
[[gnu::cold, gnu::noinline]] Violation violation(std::string_view rule, fmt::format_string<Values...> text,
                                                 Values&&... values) {
    return {rule, fmt::format(text, std::forward<Values>(values)...)};
}

} // namespace rnicsim::roce
