#include "write_loop.hpp"

#include <gtest/gtest.h>

#include <malloc.h>

namespace {

std::uint64_t allocations = 0;
std::int64_t bytes_in_use = 0;

} // namespace

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
    void* block = std::malloc(std::max<std::size_t>(bytes, 1));
    ++allocations;
    bytes_in_use += malloc_usable_size(block);
    return block;
}

void* operator new(std::size_t bytes) {
    if (void* block = operator new(bytes, std::nothrow)) return block;
    throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
    bytes_in_use -= malloc_usable_size(block);
    std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }

namespace rnicsim::rig {
namespace {

TEST(Footprint, NothingIsAllocatedInSteadyState) {
    WriteLoop loop{4};
    for (int count = 0; count < 16; ++count) loop.write(10'000);
    const std::uint64_t before = allocations;
    for (int count = 0; count < 1000; ++count) loop.write(10'000);
    EXPECT_EQ(allocations, before);
    EXPECT_EQ(loop.successes(), 1016);
}

TEST(Footprint, AnIdleQpTakesLessThanAKibibyte) {
    constexpr std::int64_t qps = 10'000;
    const std::int64_t before = bytes_in_use;
    const WriteLoop loop{qps};
    const std::int64_t per_qp = (bytes_in_use - before) / (2 * qps);
    std::printf("%ld bytes per QP\n", per_qp);
    EXPECT_GT(per_qp, 0);
    EXPECT_LT(per_qp, 1024);
}

} // namespace
} // namespace rnicsim::rig
