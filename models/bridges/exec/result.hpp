#pragma once

#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <vector>

namespace rnicsim::exec {

/// What a request comes to.
struct Result {
    int error = 0; ///< an errno
    std::uint64_t value = 0;
    FileDescriptor descriptor;
    std::vector<std::uint8_t> payload;
};

template <typename T>
std::vector<std::uint8_t> payload_of(const T& object) {
    return {bytes_of(object).begin(), bytes_of(object).end()};
}

/// Thrown to refuse a request.
struct Refusal {
    int error;
};

inline void require(bool condition, int error = EINVAL) {
    if (!condition) throw Refusal{error};
}

} // namespace rnicsim::exec
