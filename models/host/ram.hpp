#pragma once

#include <rnicsim/support/bytes.hpp>

#include <map>
#include <optional>

namespace rnicsim::host {

/// A range of the simulator's address space that takes real memory only where touched, and hands out its pages.
class Ram {
public:
    /// With `shareable` the pages belong to a memfd and can be mapped again. Throws if the range cannot be had.
    Ram(std::uint64_t size, bool shareable);
    Ram(const Ram&) = delete;
    Ram& operator=(const Ram&) = delete;
    ~Ram();

    Bytes bytes() const { return bytes_; }
    /// -1 unless shareable.
    int descriptor() const { return descriptor_; }

    /// The offset of whole, zeroed pages.
    std::optional<std::uint64_t> allocate(std::uint64_t size);
    void free(std::uint64_t offset, std::uint64_t size);

private:
    Bytes bytes_;
    int descriptor_ = -1;
    std::map<std::uint64_t, std::uint64_t> free_; ///< start to size
};

} // namespace rnicsim::host
