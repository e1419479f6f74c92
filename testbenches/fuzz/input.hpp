#pragma once

#include <rnicsim/support/bytes.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

namespace rnicsim::fuzz {

using Seed = std::vector<std::uint8_t>;

/// The fuzzer's bytes, as a series of choices. Reads zeros past its end.
class Input {
public:
    explicit Input(ConstBytes bytes = {}) : rest_(bytes) {}
    bool empty() const { return rest_.empty(); }
    void fill(Bytes bytes) {
        const std::size_t size = std::min(bytes.size(), rest_.size());
        std::copy_n(rest_.begin(), size, bytes.begin());
        rest_ = rest_.subspan(size);
    }
    template <typename T>
    T take() {
        T value{};
        fill(writable_bytes_of(value));
        return value;
    }
    std::uint8_t byte() { return take<std::uint8_t>(); }

    /// Overwrites a few bytes of something that was valid. A zero ends the list of changes.
    void spoil(Bytes bytes) {
        for (std::uint8_t choice = 0; (choice = byte()) != 0 && !bytes.empty();) {
            const std::size_t size = std::size_t{1} << choice % 4;
            const Bytes rest = bytes.subspan((choice / 4 / 2 * 256 + byte()) * size % bytes.size());
            const Bytes field = rest.first(std::min(size, rest.size()));
            if (choice / 4 % 2 == 0) {
                fill(field);
            } else {
                std::ranges::fill(field, byte());
            }
        }
    }

private:
    ConstBytes rest_;
};

inline void check(bool condition, const char* complaint) {
    if (condition) return;
    std::fprintf(stderr, "%s\n", complaint);
    std::abort();
}

inline std::size_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

} // namespace rnicsim::fuzz
