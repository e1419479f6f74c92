#include <rnicsim/host/ram.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <system_error>

namespace rnicsim::host {
namespace {

constexpr std::uint64_t ram_page = 4 * KiB;

std::uint64_t whole_pages(std::uint64_t size) { return round_up(std::max<std::uint64_t>(size, 1), ram_page); }

} // namespace

Ram::Ram(std::uint64_t size, bool shareable) : size_(whole_pages(size)) {
    free_.emplace(0, size_);
    if (!shareable) return;
    descriptor_ = memfd_create("rnicsim-host-memory", MFD_CLOEXEC);
    if (descriptor_ >= 0 && ftruncate(descriptor_, static_cast<off_t>(size_)) == 0) return;
    const int cause = errno;
    if (descriptor_ >= 0) close(descriptor_);
    throw std::system_error(cause, std::generic_category(), "cannot make a file for host memory");
}

Ram::~Ram() {
    for (const auto& [offset, bytes] : blocks_) munmap(bytes.data(), bytes.size());
    if (descriptor_ >= 0) close(descriptor_);
}

const Ram::Blocks::value_type* Ram::find_block(std::uint64_t offset) const {
    auto next = blocks_.upper_bound(offset);
    if (next == blocks_.begin()) return nullptr;
    --next;
    return offset - next->first < next->second.size() ? &*next : nullptr;
}

const Ram::Blocks::value_type& Ram::block_at(std::uint64_t offset) {
    const Blocks::value_type* block = find_block(offset);
    return block != nullptr ? *block : add_block(offset - offset % ram_page, offset - offset % ram_page + ram_page);
}

Bytes Ram::from(std::uint64_t offset) {
    const auto& [start, bytes] = block_at(offset);
    return bytes.subspan(offset - start);
}

void Ram::split_block_at(std::uint64_t offset) {
    const Blocks::value_type* block = find_block(offset);
    if (block == nullptr || block->first == offset) return;
    const auto [start, bytes] = *block;
    blocks_[start] = bytes.first(offset - start);
    blocks_[offset] = bytes.subspan(offset - start);
}

const Ram::Blocks::value_type& Ram::add_block(std::uint64_t start, std::uint64_t end) {
    split_block_at(start);
    split_block_at(end);
    for (auto old = blocks_.lower_bound(start); old != blocks_.end() && old->first < end; old = blocks_.erase(old)) {
        if (on_moved) on_moved(old->first, old->second.size());
        munmap(old->second.data(), old->second.size());
        reserved_ -= old->second.size();
    }
    // Growing in proportion keeps the blocks few.
    const auto next = blocks_.lower_bound(end);
    const std::uint64_t growth = whole_pages(std::clamp<std::uint64_t>(reserved_ / 4, 256 * KiB, 64 * MiB));
    const std::uint64_t size = std::min(end + growth, next != blocks_.end() ? next->first : size_) - start;

    const bool shared = descriptor_ >= 0;
    void* bytes =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_NORESERVE | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS),
             descriptor_, shared ? static_cast<off_t>(start) : 0);
    if (bytes == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(),
                                "cannot map " + std::to_string(size / KiB) + " KiB more of host memory; see ulimit -v");
    }
    // Huge pages would make each host that touches a few rings cost megabytes.
    madvise(bytes, size, MADV_NOHUGEPAGE);
    reserved_ += size;
    return *blocks_.emplace(start, Bytes{static_cast<std::uint8_t*>(bytes), size}).first;
}

std::optional<std::uint64_t> Ram::allocate(std::uint64_t size) {
    if (size > size_) return std::nullopt;
    size = whole_pages(size);
    const auto gap = std::ranges::find_if(free_, [size](const auto& entry) { return entry.second >= size; });
    if (gap == free_.end()) return std::nullopt;
    const auto [offset, room] = *gap;
    const Blocks::value_type* block = find_block(offset);
    if (block == nullptr || offset + size > block->first + block->second.size()) add_block(offset, offset + size);
    free_.erase(gap);
    if (room > size) free_.emplace(offset + size, room - size);
    return offset;
}

void Ram::free(std::uint64_t offset, std::uint64_t size) {
    size = whole_pages(size);
    if (size <= 64 * KiB) {
        std::memset(from(offset).data(), 0, size);
    } else {
        madvise(from(offset).data(), size, descriptor_ >= 0 ? MADV_REMOVE : MADV_DONTNEED);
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
