#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>

namespace rnicsim {

/// The tags of a fully associative cache that evicts its least recently used entry.
class LruSet {
public:
    explicit LruSet(std::size_t capacity) : capacity_(capacity) {}

    /// Says whether `key` was present, and makes it the most recent entry.
    bool touch(std::uint64_t key) { return (!order_.empty() && order_.front() == key) || bring_to_front(key); }

private:
    [[gnu::noinline]] bool bring_to_front(std::uint64_t key) {
        if (const auto found = index_.find(key); found != index_.end()) {
            order_.splice(order_.begin(), order_, found->second);
            return true;
        }
        if (order_.size() < capacity_) {
            order_.push_front(key);
            index_.emplace(key, order_.begin());
        } else if (capacity_ > 0) {
            auto node = index_.extract(order_.back());
            order_.splice(order_.begin(), order_, node.mapped());
            node.key() = order_.front() = key;
            index_.insert(std::move(node));
        }
        return false;
    }

    std::size_t capacity_;
    std::list<std::uint64_t> order_;
    std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> index_;
};

} // namespace rnicsim
