#include <rnicsim/support/huge_pages.hpp>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>

namespace rnicsim {

void prefer_huge_pages(std::size_t bytes) {
    constexpr std::size_t huge_page = 2 << 20;
    constexpr int usual_mappings = 65536;
    rlimit address_space{};
    if (getrlimit(RLIMIT_AS, &address_space) != 0 || address_space.rlim_cur != RLIM_INFINITY) return;
    // The block is taken from the heap's end and given back, so that what is allocated next lies within it.
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_MAX, 0);
    if (void* block = std::aligned_alloc(huge_page, bytes / huge_page * huge_page)) {
        madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
        std::free(block);
    }
    mallopt(M_MMAP_MAX, usual_mappings);
}

} // namespace rnicsim
