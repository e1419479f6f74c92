#pragma once

#include <rnicsim/tlm/output_file.hpp>

namespace rnicsim {

/// Throws InputError if the file cannot be made, and std::runtime_error if it cannot be filled.
inline void write_file(const std::string& path, std::string_view content) { OutputFile(path).write(content); }

} // namespace rnicsim
