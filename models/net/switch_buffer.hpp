#pragma once

#include <algorithm>
#include <cstdint>

namespace rnicsim::net {

/// A switch's packet memory: says which frames fit, and when an input must pause. Its thresholds are fixed or, with a
/// shared pool, a multiple of what is free in that (Choudhury and Hahne, IEEE/ACM Transactions on Networking, 1998).
class SwitchBuffer {
public:
    struct Limits {
        std::uint64_t queue_limit;
        std::uint64_t pause_above;
        std::uint64_t pool; ///< 0 for fixed thresholds
        double alpha;
    };
    /// The bytes under flow control that came from one input at one priority.
    struct Account {
        std::uint64_t bytes = 0;
        std::uint64_t in_headroom = 0; ///< of those, outside the pool
    };
    enum class Admission : std::uint8_t { drop, accept, accept_and_pause };

    explicit SwitchBuffer(const Limits& limits) : limits_(limits) {}

    Admission admit(Account& account, std::uint64_t size, std::uint64_t headroom) {
        if (limits_.pool == 0) {
            if (account.bytes > limits_.pause_above + headroom) return Admission::drop;
            return (account.bytes += size) > limits_.pause_above ? Admission::accept_and_pause : Admission::accept;
        }
        if (account.in_headroom > headroom) return Admission::drop;
        const bool pooled = account.in_headroom == 0 && take_from_pool(account.bytes, size);
        account.bytes += size;
        account.in_headroom += pooled ? 0 : size;
        return pooled ? Admission::accept : Admission::accept_and_pause;
    }
    /// Says whether the input may send again.
    bool release(Account& account, std::uint64_t size) {
        account.bytes -= size;
        if (limits_.pool == 0) return account.bytes <= limits_.pause_above * 3 / 4;
        const std::uint64_t from_headroom = std::min(size, account.in_headroom);
        account.in_headroom -= from_headroom;
        used_ -= size - from_headroom;
        return account.in_headroom == 0 && account.bytes <= threshold() * 3 / 4;
    }

    /// Whether an account of so many bytes might pause its input. With a pool, that is up to the other inputs.
    bool may_pause_at(std::uint64_t bytes) const { return limits_.pool != 0 || bytes > limits_.pause_above; }

    /// For a frame without flow control, whose output queue holds `queued` bytes.
    bool admit_lossy(std::uint64_t queued, std::uint64_t size) {
        return limits_.pool == 0 ? queued + size <= limits_.queue_limit : take_from_pool(queued, size);
    }
    void release_lossy(std::uint64_t size) { used_ -= limits_.pool == 0 ? 0 : size; }

    std::uint64_t most_used() const { return most_used_; }

private:
    std::uint64_t threshold() const {
        return static_cast<std::uint64_t>(limits_.alpha * static_cast<double>(limits_.pool - used_));
    }
    bool take_from_pool(std::uint64_t held, std::uint64_t size) {
        if (held > threshold() || size > limits_.pool - used_) return false;
        most_used_ = std::max(most_used_, used_ += size);
        return true;
    }

    const Limits limits_;
    std::uint64_t used_ = 0;
    std::uint64_t most_used_ = 0;
};

} // namespace rnicsim::net
