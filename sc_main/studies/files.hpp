#pragma once

#include <rnicsim/tlm/trace_file.hpp>

#include <stdexcept>

namespace rnicsim {

/// Throws InputError if the file cannot be made, and std::runtime_error if it cannot be filled.
inline void write_file(const std::string& path, std::string content) {
    TraceFile file(path);
    file.buffer = std::move(content);
    file.close();
    if (!file.error().empty()) throw std::runtime_error(file.error());
}

} // namespace rnicsim
