#include <rnicsim/support/progress.hpp>
#include <rnicsim/support/time.hpp>

#include <fmt/core.h>
#include <unistd.h>

namespace rnicsim {

ProgressLine::ProgressLine() : terminal_(isatty(STDERR_FILENO) != 0), next_(start_ + (terminal_ ? 1s : 10s)) {}

ProgressLine::~ProgressLine() {
    if (terminal_ && shown_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::show(std::string_view text) {
    const auto instant = Clock::now();
    fmt::print(stderr, "{}[{} s] {}{}", terminal_ ? "\r" : "", (instant - start_) / 1s, text,
               terminal_ ? "\033[K" : "\n");
    next_ = instant + (terminal_ ? 250ms : 10000ms);
    shown_ = true;
}

} // namespace rnicsim
