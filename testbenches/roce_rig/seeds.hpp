#pragma once

#include <cstdint>
#include <cstdlib>

namespace rnicsim::rig {

struct Seeds {
    std::uint64_t first = 0;
    std::uint64_t count = 0;

    std::uint64_t end() const { return first + count; }
};

/// The first `usual` seeds, unless RNICSIM_FIRST_SEED or RNICSIM_SEEDS say otherwise.
inline Seeds seeds_to_run(std::uint64_t usual) {
    const auto setting = [](const char* name, std::uint64_t otherwise) {
        const char* text = std::getenv(name);
        return text != nullptr ? std::strtoull(text, nullptr, 0) : otherwise;
    };
    return {setting("RNICSIM_FIRST_SEED", 0), setting("RNICSIM_SEEDS", usual)};
}

} // namespace rnicsim::rig
