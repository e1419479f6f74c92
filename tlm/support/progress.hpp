#pragma once

#include <chrono>
#include <string_view>

namespace rnicsim {

/// A status line on standard error for work that takes long: rewritten in place on a terminal, seldom elsewhere.
class ProgressLine {
public:
    ProgressLine();
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine();

    bool due() const { return Clock::now() >= next_; }
    void show(std::string_view text);

private:
    using Clock = std::chrono::steady_clock;

    const bool terminal_;
    const Clock::time_point start_ = Clock::now();
    Clock::time_point next_;
    bool shown_ = false;
};

} // namespace rnicsim
