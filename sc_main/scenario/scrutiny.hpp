#pragma once

#include <cstdint>

namespace rnicsim {

/// How closely a run is looked at, which decides the shortcuts that it may take.
enum class Scrutiny : std::uint8_t {
    results,      ///< only what the command's own programs measure
    counters,     ///< also the modules' statistics, when it has ended
    transactions, ///< anything, at any time
};

} // namespace rnicsim
