/// Tells an interpreter that waits for a write from a thread that computes. Its loop is too long to be followed pass by
/// pass, so the addresses of some thousand instructions are gathered, and the simulator looks for registered ones.
#pragma once

#include <cstdint>

namespace rnicsim::exec {

/// False if there is no memory for it.
bool begin_long_probe();
/// Returns whether to go on.
bool sample_access(std::uint64_t address, bool writes);
bool sample_step();
/// Returns whether the thread spins. `reports` is false if the probe was cut short.
bool end_long_probe(bool reports);

} // namespace rnicsim::exec
