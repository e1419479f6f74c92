#include <rnicsim/host/ram.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <system_error>

namespace rnicsim::host {
namespace {

std::uint64_t whole_pages(std::uint64_t size) { return round_up(std::max<std::uint64_t>(size, 1), 4 * KiB); }

} // namespace

Ram::Ram(std::uint64_t size, bool shareable) {
    size = whole_pages(size);
    void* start = MAP_FAILED;
    if (!shareable) {
        start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    } else if (descriptor_ = memfd_create("rnicsim-host-memory", MFD_CLOEXEC);
               descriptor_ >= 0 && ftruncate(descriptor_, static_cast<off_t>(size)) == 0) {
        start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor_, 0);
    }
    if (start == MAP_FAILED) {
        const int cause = errno;
        if (descriptor_ >= 0) close(descriptor_);
        throw std::system_error(cause, std::generic_category(),
                                "cannot reserve " + std::to_string(size / MiB) + " MiB of addresses for host memory");
    }
    // Huge pages would make each host that touches a few rings cost megabytes.
    madvise(start, size, MADV_NOHUGEPAGE);
    bytes_ = {static_cast<std::uint8_t*>(start), size};
    free_.emplace(0, size);
}

Ram::~Ram() {
    munmap(bytes_.data(), bytes_.size());
    if (descriptor_ >= 0) close(descriptor_);
}

std::optional<std::uint64_t> Ram::allocate(std::uint64_t size) {
    if (size > bytes_.size()) return std::nullopt;
    size = whole_pages(size);
    const auto gap = std::ranges::find_if(free_, [size](const auto& entry) { return entry.second >= size; });
    if (gap == free_.end()) return std::nullopt;
    const auto [offset, room] = *gap;
    free_.erase(gap);
    if (room > size) free_.emplace(offset + size, room - size);
    return offset;
}

void Ram::free(std::uint64_t offset, std::uint64_t size) {
    size = whole_pages(size);
    if (size <= 64 * KiB) {
        std::memset(&bytes_[offset], 0, size);
    } else {
        madvise(&bytes_[offset], size, descriptor_ >= 0 ? MADV_REMOVE : MADV_DONTNEED);
    }

    auto next = free_.lower_bound(offset);
    if (next != free_.end() && next->first == offset + size) {
        size += next->second;
        next = free_.erase(next);
    }
    if (next != free_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
        std::prev(next)->second += size;
    } else {
        free_.emplace(offset, size);
    }
}

} // namespace rnicsim::host
