#include "unmapping.hpp"

#include "hooks.hpp"
#include "traps.hpp"

#include <cstdlib>
#include <cstring>

#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/// The end of the C library's heap.
extern "C" void* __curbrk;

namespace rnicsim::exec {
namespace {

using Word = std::uintptr_t;

constexpr int discard_locked = 24; // MADV_DONTNEED_LOCKED

Word word_of(const void* pointer) { return reinterpret_cast<Word>(pointer); }

/// Like NEXT(), but without dlsym(), which allocates.
#define NEXT_IN_ALLOCATOR(name) (displaced_quietly<hook_##name>(#name))

template <auto hook>
decltype(hook) displaced_quietly(const char* name) {
    static void* function = nullptr;
    if (function == nullptr) function = find_displaced(name);
    return reinterpret_cast<decltype(hook)>(function);
}

/// Any other allocator gives pages back through the functions that are hooked here. This one calls the kernel itself.
bool allocator_is_glibc = false;
/// To ThreadHeap::alignment. Heaps of huge pages have another.
bool heaps_are_aligned = false;

[[gnu::constructor]] void identify_allocator() {
    Dl_info allocator{};
    Dl_info library{};
    allocator_is_glibc = dladdr(find_displaced("free"), &allocator) != 0 &&
                         dladdr(find_displaced("gnu_get_libc_version"), &library) != 0 &&
                         allocator.dli_fbase == library.dli_fbase;
    const char* tunables = getenv("GLIBC_TUNABLES");
    heaps_are_aligned = tunables == nullptr || std::strstr(tunables, "hugetlb") == nullptr;
}

/// Two words precede a block of glibc's. The second is its size, with three flags.
struct BlockHeader {
    static constexpr Word is_mapped = 2;
    static constexpr Word in_thread_heap = 4;
    static constexpr Word flags = 7;

    Word lead; ///< for a mapped block, how far this is from the start of its pages
    Word size;
};

/// Null unless it has the flag.
const BlockHeader* header_of(const void* block, Word flag) {
    if (block == nullptr || !allocator_is_glibc || !process.joined) return nullptr;
    const BlockHeader* header = static_cast<const BlockHeader*>(block) - 1;
    return (header->size & flag) != 0 ? header : nullptr;
}

/// The pages of a block that malloc() has mapped by themselves; empty for a block of a heap.
struct OwnPages {
    explicit OwnPages(const void* block) {
        if (const BlockHeader* header = header_of(block, BlockHeader::is_mapped)) {
            start = word_of(header) - header->lead;
            end = word_of(header) + (header->size & ~BlockHeader::flags);
        }
    }

    Word start = 0;
    Word end = 0;
};

/// How a heap begins that glibc has made for other threads than the first.
struct ThreadHeap {
    static constexpr Word alignment = 64 * MiB;

    const void* arena;
    const ThreadHeap* previous; ///< the one that had become full
    std::atomic<Word> size;
};

/// Null for other blocks, and for a heap that may be unmapped once the block is free: any but an arena's first.
const ThreadHeap* thread_heap_of(const void* block) {
    const BlockHeader* header = header_of(block, BlockHeader::in_thread_heap);
    if (header == nullptr || !heaps_are_aligned) return nullptr;
    const auto* heap = reinterpret_cast<const ThreadHeap*>(reinterpret_cast<const char*>(header) -
                                                           word_of(header) % ThreadHeap::alignment);
    return heap->previous == nullptr ? heap : nullptr;
}

/// Tells of the pages by which the main heap, or else that of `block`, shrinks while it lives.
class HeapWatch : public Unmapping {
public:
    explicit HeapWatch(const void* block = nullptr) : heap_(thread_heap_of(block)) {}
    HeapWatch(const HeapWatch&) = delete;
    HeapWatch& operator=(const HeapWatch&) = delete;
    ~HeapWatch() {
        if (const Word end = end_now(); end < end_) note(end, end_);
    }

private:
    Word end_now() const { return heap_ != nullptr ? word_of(heap_) + heap_->size : word_of(__curbrk); }

    const ThreadHeap* heap_;
    Word end_ = end_now();
};

/// Before the pages go. The kernel refuses an address inside a page, which the ocrdma provider passes, and a range
/// that leaves the address space.
void forget_device_pages(const void* address, size_t length) {
    const Word start = word_of(address);
    if (start % page_bytes == 0 && is_in_address_space(start, length)) remove_windows(start, length);
}

} // namespace

void Unmapping::note(Word start, Word end, Unmap::Kind kind) const {
    start = round_up(start, page_bytes);
    end = round_up(end, page_bytes);
    if (pins_before_ == 0 || start >= end) return;
    if (kind != Unmap::Kind::detached && !process.shared->pins.may_overlap(start, end)) return;
    // A child has no pins until it has joined by itself, even if no fork handler has run in it.
    if (process.welcome.process == 0 || process.id != getpid()) return;
    tell(Call::unmap, bytes_of(Unmap{start, end, pins_before_, process.welcome.process, kind}));
}

void Unmapping::note_call(long system_call, Word result, const std::array<Word, 4>& arguments) const {
    if (result == word_of(MAP_FAILED)) return;
    const Word start = arguments[0];
    const Word end = start + arguments[1];
    switch (system_call) {
    case SYS_munmap: return note(start, end);
    case SYS_mmap: return (arguments[3] & MAP_FIXED) != 0 ? note(start, end) : void();
    case SYS_mremap:
        if ((arguments[3] & MREMAP_FIXED) != 0) note(result, result + arguments[2]);
        return note(result == start ? start + arguments[2] : start, end);
    case SYS_madvise: {
        const auto advice = static_cast<int>(arguments[2]);
        if (advice == MADV_REMOVE) note(start, end);
        if (advice == MADV_DONTNEED || advice == discard_locked) note(start, end, Unmap::Kind::discarded);
        return;
    }
    case SYS_shmdt: return note(start, start + 1, Unmap::Kind::detached);
    default: return;
    }
}

HOOK(int, munmap, void* address, size_t length) {
    forget_device_pages(address, length);
    const Unmapping unmapping;
    const int result = NEXT_IN_ALLOCATOR(munmap)(address, length);
    unmapping.note_call(SYS_munmap, result, {word_of(address), length});
    return result;
}

void* map_memory(void* address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    if ((flags & MAP_FIXED) != 0) forget_device_pages(address, length);
    const Unmapping unmapping;
    void* result = displaced_quietly<mmap>("mmap")(address, length, protection, flags, descriptor, offset);
    unmapping.note_call(SYS_mmap, word_of(result), {word_of(address), length, 0, static_cast<Word>(flags)});
    return result;
}

HOOK(void*, mremap, void* address, size_t length, size_t new_length, int flags, void* new_address) {
    const Unmapping unmapping;
    void* result = displaced_quietly<mremap>("mremap")(address, length, new_length, flags, new_address);
    unmapping.note_call(SYS_mremap, word_of(result), {word_of(address), length, new_length, static_cast<Word>(flags)});
    return result;
}

HOOK(int, madvise, void* address, size_t length, int advice) {
    const Unmapping unmapping;
    const int result = NEXT_IN_ALLOCATOR(madvise)(address, length, advice);
    unmapping.note_call(SYS_madvise, result, {word_of(address), length, static_cast<Word>(advice)});
    return result;
}

HOOK(int, shmdt, const void* address) {
    const Unmapping unmapping;
    const int result = NEXT_IN_ALLOCATOR(shmdt)(address);
    unmapping.note_call(SYS_shmdt, result, {word_of(address)});
    return result;
}

HOOK(int, brk, void* end) {
    const HeapWatch heap;
    return NEXT_IN_ALLOCATOR(brk)(end);
}

HOOK(void*, sbrk, std::intptr_t change) {
    const HeapWatch heap;
    return NEXT_IN_ALLOCATOR(sbrk)(change);
}

HOOK(void, free, void* block) {
    const HeapWatch heap(block);
    const OwnPages pages(block);
    NEXT_IN_ALLOCATOR(free)(block);
    if (pages.end != 0) heap.note(pages.start, pages.end);
}

HOOK(void*, realloc, void* block, size_t size) {
    const HeapWatch heap(block);
    const OwnPages pages(block);
    void* result = NEXT_IN_ALLOCATOR(realloc)(block, size);
    const bool has_failed = result == nullptr && size != 0;
    if (pages.end != 0 && !has_failed) heap.note(result == block ? OwnPages(result).end : pages.start, pages.end);
    return result;
}

HOOK(int, malloc_trim, size_t kept) {
    const HeapWatch heap;
    heap.note(0, address_space_bytes, Unmap::Kind::before_trim);
    const int has_trimmed = NEXT_IN_ALLOCATOR(malloc_trim)(kept);
    if (has_trimmed != 0) heap.note(0, address_space_bytes, Unmap::Kind::after_trim);
    return has_trimmed;
}

} // namespace rnicsim::exec
