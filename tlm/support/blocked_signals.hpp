#pragma once

#include <csignal>
#include <initializer_list>

namespace rnicsim {

/// Keeps signals pending for as long as it exists.
class BlockedSignals {
public:
    BlockedSignals(std::initializer_list<int> numbers) {
        sigemptyset(&blocked_);
        for (const int number : numbers) sigaddset(&blocked_, number);
        pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
    }
    BlockedSignals(const BlockedSignals&) = delete;
    BlockedSignals& operator=(const BlockedSignals&) = delete;
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    /// Drops one that is pending.
    void discard() const {
        const timespec at_once{};
        sigtimedwait(&blocked_, nullptr, &at_once);
    }

private:
    sigset_t blocked_{};
    sigset_t before_{};
};

} // namespace rnicsim
