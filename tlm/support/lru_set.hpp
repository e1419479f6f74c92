#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <unordered_map>

namespace rnicsim {

/// The tags of a fully associative cache that evicts its least recently used entry.
class LruSet {
public:
    explicit LruSet(std::size_t capacity)
        : most_recent_(std::min(capacity, recent_.size())), most_older_(capacity - most_recent_) {}

    /// Says whether `key` was present, and makes it the most recent entry.
    bool touch(std::uint64_t key) {
        std::uint64_t displaced = key;
        for (std::size_t i = 0; i < recent_count_; ++i) {
            std::swap(displaced, recent_[i]);
            if (displaced == key) return true;
        }
        if (recent_count_ == most_recent_) return exchange_older(key, displaced);
        recent_[recent_count_++] = displaced;
        return false;
    }

private:
    /// Takes `key` out of the older entries, if it is there, and puts `displaced` in front of them.
    [[gnu::noinline]] bool exchange_older(std::uint64_t key, std::uint64_t displaced) {
        auto node = index_.extract(key);
        const bool found = !node.empty();
        if (!found && order_.size() < most_older_) {
            order_.push_front(displaced);
            index_.emplace(displaced, order_.begin());
        } else if (most_older_ > 0) {
            if (!found) node = index_.extract(order_.back());
            order_.splice(order_.begin(), order_, node.mapped());
            node.key() = order_.front() = displaced;
            index_.insert(std::move(node));
        }
        return found;
    }

    std::array<std::uint64_t, 6> recent_{}; ///< the latest first; a steady flow needs no others
    std::size_t recent_count_ = 0;
    std::size_t most_recent_;
    std::size_t most_older_;
    std::list<std::uint64_t> order_;
    std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> index_;
};

} // namespace rnicsim
