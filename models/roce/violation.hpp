#pragma once

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <string>

namespace rnicsim::roce {

/// A broken rule, before it is known whose it is and what follows from it.
struct Violation {
    std::string_view rule;
    std::string detail;
    std::optional<std::uint32_t> sge; ///< the offending element, if one is to blame
};

/// Empty if all is well. One word, because every packet passes a dozen checks.
class Verdict {
public:
    Verdict() = default;
    [[gnu::cold, gnu::noinline]] Verdict(Violation broken) // NOLINT(google-explicit-constructor): as std::optional
        : broken_(new Violation(std::move(broken))) {}

    explicit operator bool() const { return __builtin_expect(broken_ != nullptr ? 1 : 0, 0) != 0; }
    Violation& operator*() const { return *broken_; }
    Violation* operator->() const { return broken_.get(); }

private:
    struct Delete {
        [[gnu::cold, gnu::noinline]] void operator()(Violation* broken) const { delete broken; }
    };
    std::unique_ptr<Violation, Delete> broken_;
};

template <typename... Values>
[[gnu::cold, gnu::noinline]] Violation violation(std::string_view rule, fmt::format_string<Values...> text,
                                                 Values&&... values) {
    return {rule, fmt::format(text, std::forward<Values>(values)...)};
}

} // namespace rnicsim::roce
