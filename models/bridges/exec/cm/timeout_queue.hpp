#pragma once

#include <rnicsim/exec/cm/cm_message.hpp>

#include <map>
#include <set>

namespace rnicsim::exec {

/// What each identifier waits for, by its number: the answer to a message, or the end of its time wait.
class TimeoutQueue {
public:
    struct Wait {
        Duration length{};
        std::uint8_t retries = 0; ///< that are left
        CmMessage message;        ///< to send again
    };

    /// Replaces an earlier one.
    void start(std::uint32_t number, Time now, const Wait& wait) {
        cancel(number);
        waits_[number] = {now + wait.length, wait};
        order_.emplace(now + wait.length, number);
    }

    /// Returns what was awaited, if anything.
    std::optional<Wait> cancel(std::uint32_t number) {
        const auto entry = waits_.extract(number);
        if (entry.empty()) return std::nullopt;
        order_.erase({entry.mapped().first, number});
        return entry.mapped().second;
    }

    Time next_due() const { return order_.empty() ? never : order_.begin()->first; }
    std::uint32_t next_number() const { return order_.begin()->second; }

private:
    std::map<std::uint32_t, std::pair<Time, Wait>> waits_;
    std::set<std::pair<Time, std::uint32_t>> order_;
};

} // namespace rnicsim::exec
