#pragma once

#include <cstdint>
#include <map>

namespace rnicsim::exec {

/// A set of addresses. Each range includes its start and not its end.
class AddressRanges {
public:
    void add(std::uint64_t start, std::uint64_t end) {
        if (start >= end) return;
        remove(start, end);
        starts_[end] = start;
    }

    void remove(std::uint64_t start, std::uint64_t end) {
        while (overlaps(start, end)) {
            const auto cut = starts_.extract(starts_.upper_bound(start));
            if (cut.mapped() < start) starts_[start] = cut.mapped();
            if (cut.key() > end) starts_[cut.key()] = end;
        }
    }

    bool overlaps(std::uint64_t start, std::uint64_t end) const {
        const auto first = starts_.upper_bound(start);
        return start < end && first != starts_.end() && first->second < end;
    }

private:
    std::map<std::uint64_t, std::uint64_t> starts_; ///< by end; they do not overlap
};

} // namespace rnicsim::exec
