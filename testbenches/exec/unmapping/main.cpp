/// Gives up registered memory in the way that the argument names, gets memory at the same address again, and prints
/// which of the old and a new key then reach it.
#include "../mlx5/hosts.hpp"

#include <cstdio>
#include <cstdlib>
#include <future>
#include <map>
#include <thread>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace check {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t large = 1 << 20; ///< malloc() maps such a block by itself
constexpr int read_write = PROT_READ | PROT_WRITE;

std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

char* map(std::size_t length, int flags = MAP_PRIVATE, void* address = nullptr) {
    void* pages = mmap(address, length, read_write, MAP_ANONYMOUS | flags, -1, 0);
    expect(pages != MAP_FAILED, "mmap");
    return static_cast<char*>(pages);
}

/// Nothing that is made here is destroyed: the process ends first.
struct Stage {
    Stage() {
        connect(from, b, to->qp_num);
        connect(to, a, from->qp_num);
    }

    ibv_mr* register_target() const {
        ibv_mr* region = ibv_reg_mr(b.device.pd.get(), target, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
        expect(region != nullptr, "ibv_reg_mr");
        return region;
    }
    /// Registers `address`, and returns it.
    char* hold(void* address) {
        target = static_cast<char*>(address);
        old = register_target();
        expect(reaches(old), "the key does not work to begin with");
        return target;
    }
    void fill_hole() const { map(page, MAP_PRIVATE | MAP_FIXED_NOREPLACE, target - address_of(target) % page); }
    bool reaches(const ibv_mr* region) const {
        *target = 0;
        post_send(from, a.sge(0, 8), {.wr = {.rdma = {address_of(target), region->rkey}}});
        take(a.cq.get());
        usleep(10);
        return *static_cast<volatile char*>(target) != 0;
    }

    Host a{"rnic0"};
    Host b{"rnic1"};
    ibv_qp* from = a.make_qp(IBV_QPT_RC).release();
    ibv_qp* to = b.make_qp(IBV_QPT_RC).release();
    char* target = nullptr;
    ibv_mr* old = nullptr;
};

/// A thread that is older than the first use of a device has no connection to the simulator.
std::promise<void*> for_early_thread;
std::promise<void> early_thread_done;

char* attach_segment() {
    const int segment = shmget(IPC_PRIVATE, 2 * page, 0600);
    void* pages = shmat(segment, nullptr, 0);
    shmctl(segment, IPC_RMID, nullptr);
    return static_cast<char*>(pages);
}

void trim_heap(Stage& s) {
    mallopt(M_MMAP_THRESHOLD, 16 * large);
    char* block = static_cast<char*>(malloc(large));
    s.hold(block + large / 2);
    free(block);
    expect(address_of(sbrk(0)) < address_of(s.target), "the heap has not shrunk");
    static void* const again = malloc(large);
    expect(address_of(again) + large / 2 == address_of(s.target), "the heap has not grown again");
}

/// The block lies below one that stays, so that the heap cannot shrink.
void free_inner_block(Stage& s, bool trims) {
    mallopt(M_MMAP_THRESHOLD, 16 * large);
    char* block = static_cast<char*>(malloc(large));
    static void* const above = malloc(large);
    expect(address_of(above) > address_of(block), "the blocks are out of order");
    s.hold(block + large / 2);
    free(block);
    if (trims) malloc_trim(0);
}

/// Only a heap's end is given up, and of that not the first 128 KiB.
void trim_thread_heap(Stage& s, std::size_t offset) {
    mallopt(M_MMAP_THRESHOLD, 16 * large);
    char* block = nullptr;
    std::thread([&] { block = static_cast<char*>(malloc(large)); }).join();
    expect(address_of(block) > address_of(sbrk(0)), "the block is in the main heap");
    s.hold(block + offset);
    free(block);
}

void resize_block(Stage& s, std::size_t offset, std::size_t new_size) {
    char* block = static_cast<char*>(malloc(large));
    s.hold(block + offset);
    // A page behind the block, unless there is one, keeps it from growing in place.
    char* behind = block + malloc_usable_size(block);
    static_cast<void>(mmap(behind, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    static void* const resized = realloc(block, new_size);
    expect(resized != nullptr, "realloc");
}

// clang-format off
const std::map<std::string, void (*)(Stage&)> ways{
    {"munmap", [](Stage& s) { munmap(s.hold(map(page)), page); s.fill_hole(); }},
    {"syscall", [](Stage& s) { syscall(SYS_munmap, s.hold(map(page)), page); s.fill_hole(); }},
    {"early-thread", [](Stage& s) { for_early_thread.set_value(s.hold(map(page)));
                                    early_thread_done.get_future().wait(); s.fill_hole(); }},
    {"map-over", [](Stage& s) { map(page, MAP_PRIVATE | MAP_FIXED, s.hold(map(page))); }},
    {"move-away", [](Stage& s) { mremap(s.hold(map(page)), page, page, MREMAP_MAYMOVE | MREMAP_FIXED, map(page));
                                 s.fill_hole(); }},
    {"move-over", [](Stage& s) { mremap(map(page), page, page, MREMAP_MAYMOVE | MREMAP_FIXED, s.hold(map(page))); }},
    {"shrink", [](Stage& s) { mremap(s.hold(map(2 * page) + page) - page, 2 * page, page, 0); s.fill_hole(); }},
    {"discard", [](Stage& s) { madvise(s.hold(map(page)), page, MADV_DONTNEED); }},
    {"punch-hole", [](Stage& s) { madvise(s.hold(map(page, MAP_SHARED)), page, MADV_REMOVE); }},
    {"detach", [](Stage& s) { shmdt(s.hold(attach_segment() + page) - page); s.fill_hole(); }},
    {"free", [](Stage& s) { free(s.hold(malloc(large))); s.fill_hole(); }},
    {"realloc-away", [](Stage& s) { resize_block(s, 0, 64 * large); s.fill_hole(); }},
    {"realloc-tail", [](Stage& s) { resize_block(s, large - 8, large / 2); s.fill_hole(); }},
    {"trim-heap", trim_heap},
    {"trim-thread-heap", [](Stage& s) { trim_thread_heap(s, large / 2); }},
    {"malloc-trim", [](Stage& s) { free_inner_block(s, true); }},
    {"sbrk", [](Stage& s) { s.hold(static_cast<char*>(sbrk(4 * page)) + 2 * page); sbrk(-4L * page); sbrk(4 * page); }},
    {"twice", [](Stage& s) { map(page, MAP_PRIVATE | MAP_FIXED, s.hold(map(page)));
                             map(page, MAP_PRIVATE | MAP_FIXED, s.hold(s.target)); }},
    {"other-key-gone", [](Stage& s) { s.hold(map(page)); ibv_mr* other = s.register_target();
                                      map(page, MAP_PRIVATE | MAP_FIXED, s.target); ibv_dereg_mr(other); }},

    // These keep the pages.
    {"keep-neighbour", [](Stage& s) { munmap(s.hold(map(2 * page)) + page, page); }},
    {"keep-after-failure", [](Stage& s) { expect(munmap(s.hold(map(page)), ~page) != 0, "munmap has not failed"); }},
    {"keep-shared", [](Stage& s) { madvise(s.hold(map(page, MAP_SHARED)), page, MADV_DONTNEED); }},
    {"keep-head", [](Stage& s) { resize_block(s, large / 2 - 8, large / 2); }},
    {"keep-untrimmed", [](Stage& s) { free_inner_block(s, false); }},
    {"keep-top-pad", [](Stage& s) { trim_thread_heap(s, page); }},
    {"keep-beside-trim", [](Stage& s) { free_inner_block(s, false); s.hold(malloc(8)); malloc_trim(0); }},
    {"keep-beside-segment", [](Stage& s) { s.hold(map(page)); shmdt(attach_segment()); }},
    {"keep-in-parent", [](Stage& s) { s.hold(map(page)); if (fork() == 0) _exit(munmap(s.target, page)); wait(nullptr); }},
};
// clang-format on

} // namespace
} // namespace check

int main(int argc, char** argv) try {
    using namespace check;
    if (argc != 2) {
        for (const auto& way : ways) std::puts(way.first.c_str());
        return 0;
    }
    std::thread([] {
        munmap(for_early_thread.get_future().get(), page);
        early_thread_done.set_value();
    }).detach();
    static auto* const stage = new Stage;
    ways.at(argv[1])(*stage);
    const bool before = stage->reaches(stage->old);
    const ibv_mr* anew = stage->register_target();
    const bool beside = stage->reaches(stage->old);
    const bool with_old = stage->reaches(anew);
    ibv_dereg_mr(stage->old);
    std::printf("old key: %d %d, new key: %d %d\n", before, beside, with_old, stage->reaches(anew));
    std::fflush(stdout);
    _exit(0);
} catch (const std::exception& failure) {
    std::fprintf(stderr, "unmapping_program: %s\n", failure.what());
    return 1;
}
