#pragma once

#include <rnicsim/support/bytes.hpp>

#include <functional>
#include <map>
#include <optional>

namespace rnicsim::host {

/// A host's RAM, which hands out its pages. It takes the simulator's address space block by block as it is used, and
/// real memory only where touched. Whatever needs a new block throws std::system_error if that cannot be had.
class Ram {
public:
    using Blocks = std::map<std::uint64_t, Bytes>; ///< by offset

    /// Pointers to these free pages are no longer valid.
    std::function<void(std::uint64_t offset, std::uint64_t size)> on_moved;

    /// With `shareable` the pages belong to a memfd and can be mapped again.
    Ram(std::uint64_t size, bool shareable);
    Ram(const Ram&) = delete;
    Ram& operator=(const Ram&) = delete;
    ~Ram();

    std::uint64_t size() const { return size_; }
    /// -1 unless shareable.
    int descriptor() const { return descriptor_; }
    const Blocks& blocks() const { return blocks_; }
    /// The block that holds an offset below size().
    const Blocks::value_type& block_at(std::uint64_t offset);
    /// From there to the end of its block, which no allocation crosses.
    Bytes from(std::uint64_t offset);

    /// The offset of whole, zeroed pages.
    std::optional<std::uint64_t> allocate(std::uint64_t size);
    void free(std::uint64_t offset, std::uint64_t size);

private:
    const Blocks::value_type* find_block(std::uint64_t offset) const;
    /// Makes one block of a range that holds no allocation, with room to grow into.
    const Blocks::value_type& add_block(std::uint64_t start, std::uint64_t end);
    void split_block_at(std::uint64_t offset);

    std::uint64_t size_;
    int descriptor_ = -1;
    Blocks blocks_;
    std::uint64_t reserved_ = 0;
    std::map<std::uint64_t, std::uint64_t> free_; ///< start to size
};

} // namespace rnicsim::host
