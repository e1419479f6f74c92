#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

namespace rnicsim::golden {

/// The peer's memory: regions at addresses of the user's choice, which begin as zeros.
class Memory {
public:
    static constexpr std::uint64_t most_bytes = 4 * GiB;
    static constexpr std::size_t most_regions = 65536;

    /// Returns a handle that no other region has. Throws InputError, like the next two.
    MrHandle add(std::uint64_t address, std::uint64_t length);
    MrHandle remove(std::uint64_t address);
    Bytes at(std::uint64_t address, std::uint64_t length);
    /// Empty unless one region holds all of it.
    Bytes find(std::uint64_t address, std::uint64_t length);

private:
    struct Free {
        void operator()(std::uint8_t* bytes) const { std::free(bytes); }
    };
    struct Region {
        MrHandle handle{};
        std::uint64_t length = 0;
        std::unique_ptr<std::uint8_t, Free> bytes; ///< from calloc(), so that untouched pages cost nothing
    };

    std::map<std::uint64_t, Region> regions_;
    std::vector<MrHandle> free_handles_;
    std::uint64_t total_bytes_ = 0;
};

} // namespace rnicsim::golden
