/// FST files are made from VCD files by GTKWave's vcd2fst. An FST file can be read only once it is complete, so the VCD
/// file is what survives a full disk or a killed process.
#pragma once

#include <string>

namespace rnicsim {

/// Throws InputError if vcd2fst is not installed or `fst` cannot be made.
void prepare_fst(const std::string& fst);

/// Returns what went wrong, if anything, and where the waves are instead.
std::string convert_to_fst(const std::string& vcd, const std::string& fst, bool remove_vcd);

} // namespace rnicsim
