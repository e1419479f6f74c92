/// How far a program gets before it meets a limit, and what it is told there.
#include "fixture.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

namespace check {
namespace {

constexpr std::uint64_t GiB = 1ULL << 30;
constexpr int writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

/// Takes no memory until it is touched.
class Mapping {
public:
    explicit Mapping(std::size_t size)
        : size_(size),
          start_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
        expect(start_ != MAP_FAILED, "mmap failed");
    }
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;
    ~Mapping() { munmap(start_, size_); }

    std::uint8_t* at(std::size_t offset) const { return static_cast<std::uint8_t*>(start_) + offset; }

private:
    std::size_t size_;
    void* start_;
};

/// Creates objects until that fails or there are `most`, and returns how many there were.
template <typename T>
std::size_t count_made(std::size_t most, int (*destroy)(T*), const auto& create) {
    std::vector<Owned<T>> made;
    while (made.size() < most) {
        T* object = create();
        if (object == nullptr) {
            EXPECT_EQ(errno, ENOMEM);
            break;
        }
        made.emplace_back(object, destroy);
    }
    return made.size();
}

std::size_t count_contexts(const Device& device, std::size_t most) {
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max; // as on Linux, a context takes two
    setrlimit(RLIMIT_NOFILE, &descriptors);
    return count_made(most, ibv_close_device, [&] { return ibv_open_device(device.context->device); });
}

class Capacity : public Connected {
protected:
    void expect_write_lands(std::uint8_t* place, const ibv_mr& region) {
        a.page.fill(++a.page[0]);
        a.write_to(place, region.rkey, a.page.size());
        EXPECT_TRUE(std::equal(a.page.begin(), a.page.end(), place));
    }
};

TEST_F(Capacity, ARegionMayBeAsLongAsIsAdvertisedWhereverItStarts) {
    const std::uint64_t longest = b.device.attributes.max_mr_size;
    const Mapping memory(longest + 8192);
    const auto region =
        own(ibv_reg_mr(b.device.pd.get(), memory.at(4095), longest, writable), ibv_dereg_mr, "ibv_reg_mr");
    for (const std::uint64_t offset : {std::uint64_t{0}, longest / 2 - 2048, longest - a.page.size()})
        expect_write_lands(memory.at(4095 + offset), *region);
}

TEST_F(Capacity, ARegionMayMoveBetweenSmallAndHugePages) {
    const Mapping memory(4 * GiB);
    if (ibv_rereg_mr(b.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, writable) != 0) GTEST_SKIP();
    for (const std::uint64_t length : {3 * GiB, std::uint64_t{20000}}) {
        ASSERT_EQ(ibv_rereg_mr(b.mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, memory.at(12345), length, 0), 0);
        expect_write_lands(memory.at(12345 + length - a.page.size()), *b.mr);
    }
}

TEST_F(Capacity, SixHundredContextsMayBeOpen) { EXPECT_EQ(count_contexts(a.device, 600), 600U); }

// The caller lowers the limits, and looks at the diagnoses.
class AtTheLimit : public testing::Test {
protected:
    static constexpr std::size_t beyond = 100;
    End end{"rnic0"};
    ibv_context* context = end.device.context.get();
    ibv_pd* pd = end.device.pd.get();
};

TEST_F(AtTheLimit, contexts) {
    const std::size_t count = count_contexts(end.device, beyond);
    EXPECT_LT(count, beyond);
    EXPECT_EQ(count_contexts(end.device, beyond), count);
}

TEST_F(AtTheLimit, pds) {
    EXPECT_LT(count_made(beyond, ibv_dealloc_pd, [&] { return ibv_alloc_pd(context); }), beyond);
}

TEST_F(AtTheLimit, cqs) {
    EXPECT_LT(count_made(beyond, ibv_destroy_cq, [&] { return ibv_create_cq(context, 1, nullptr, nullptr, 0); }),
              beyond);
}

TEST_F(AtTheLimit, qps) {
    EXPECT_LT(count_made(beyond, ibv_destroy_qp, [&] { return end.make_qp().release(); }), beyond);
}

TEST_F(AtTheLimit, mrs) {
    EXPECT_LT(count_made(beyond, ibv_dereg_mr, [&] { return ibv_reg_mr(pd, end.page.data(), 1, writable); }), beyond);
}

TEST_F(AtTheLimit, mr_size) {
    const std::uint64_t length = end.device.attributes.max_mr_size + 1;
    const Mapping memory(length);
    EXPECT_EQ(ibv_reg_mr(pd, memory.at(0), length, writable), nullptr);
    EXPECT_EQ(errno, EINVAL);
}

TEST_F(AtTheLimit, cq_entries) {
    EXPECT_EQ(ibv_create_cq(context, 2 * end.device.attributes.max_cqe, nullptr, nullptr, 0), nullptr);
    EXPECT_EQ(errno, EINVAL);
}

} // namespace
} // namespace check
