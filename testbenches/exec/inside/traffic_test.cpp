/// Traffic between rnic0 and rnic1. These cases run under `rnicsim exec`.
#include "../verbs_check/endpoint.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <thread>

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace {

using namespace std::chrono_literals;

std::array<int, 2> socket_pair() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    return ends;
}

struct Side {
    Side(const char* name, const check::Endpoint::Options& options) : device(name, 1), endpoint(device, options) {}

    void write_to(std::uint64_t address, std::uint32_t key) {
        ibv_sge sge{reinterpret_cast<std::uintptr_t>(memory.data()), 1, region->lkey};
        endpoint.post_send({.sg_list = &sge,
                            .num_sge = 1,
                            .opcode = IBV_WR_RDMA_WRITE,
                            .send_flags = IBV_SEND_SIGNALED,
                            .wr = {.rdma = {address, key}}});
    }
    void write_to(const Side& other) {
        write_to(reinterpret_cast<std::uintptr_t>(other.memory.data()), other.region->rkey);
    }
    void send_nothing() { endpoint.post_send({.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}); }

    check::Device device;
    std::array<std::uint8_t, 8> memory{};
    check::Owned<ibv_mr> region = device.register_memory(memory);
    check::Endpoint endpoint;
};

struct Pair {
    explicit Pair(const check::Endpoint::Options& options = {}) : near("rnic0", options), far("rnic1", options) {
        const auto ends = socket_pair();
        const std::jthread other([&] { far.endpoint.connect(check::Peer(ends[1])); });
        near.endpoint.connect(check::Peer(ends[0]));
    }

    /// How long a write takes to be noticed by `spin`.
    template <typename Spin>
    std::chrono::nanoseconds time_to_notice(const Spin& spin) {
        usleep(100);
        const auto start = std::chrono::steady_clock::now();
        ++near.memory[0];
        near.write_to(far);
        spin(static_cast<volatile std::uint8_t&>(far.memory[0]), near.memory[0]);
        const auto noticed = std::chrono::steady_clock::now();
        near.endpoint.take_send_completion(0);
        return noticed - start;
    }

    Side near;
    Side far;
};

TEST(Traffic, AWindowOpensPartOfARegionUntilItIsInvalidated) {
    Pair pair;
    Side& far = pair.far;
    if (far.device.attributes.max_mw == 0) GTEST_SKIP() << "the device has no memory windows";
    ibv_pd* pd = far.device.pd.get();
    const auto region =
        check::own(ibv_reg_mr(pd, far.memory.data(), far.memory.size(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND),
                   ibv_dereg_mr, "ibv_reg_mr");
    const auto first = check::own(ibv_alloc_mw(pd, IBV_MW_TYPE_1), ibv_dealloc_mw, "ibv_alloc_mw");
    const auto second = check::own(ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw, "ibv_alloc_mw");
    const auto start = reinterpret_cast<std::uintptr_t>(far.memory.data());

    ibv_mw_bind bind{.bind_info = {region.get(), start + 1, 1, IBV_ACCESS_REMOTE_WRITE}};
    ASSERT_EQ(ibv_bind_mw(far.endpoint.qp(), first.get(), &bind), 0);
    const std::uint32_t key = ibv_inc_rkey(second->rkey);
    far.endpoint.post_send({.opcode = IBV_WR_BIND_MW,
                            .send_flags = IBV_SEND_SIGNALED,
                            .bind_mw = {second.get(), key, {region.get(), start + 2, 1, IBV_ACCESS_REMOTE_WRITE}}});
    far.endpoint.take_send_completion(0);

    pair.near.memory[0] = 7;
    pair.near.write_to(start + 1, first->rkey);
    pair.near.write_to(start + 2, key);
    for (int i = 0; i < 2; ++i) pair.near.endpoint.take_send_completion(0);
    far.endpoint.post_send({.opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = key});
    far.endpoint.take_send_completion(0);
    pair.near.memory[0] = 8;
    pair.near.write_to(start + 2, key);
    pair.near.endpoint.take_send_completion(0, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(far.memory, (std::array<std::uint8_t, 8>{0, 7, 7}));
}

TEST(Traffic, AZeroBasedRegionIsAddressedByOffset) {
    Pair pair;
    Side& far = pair.far;
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED;
    const auto region =
        check::own(ibv_reg_mr(far.device.pd.get(), &far.memory[2], 4, access), ibv_dereg_mr, "ibv_reg_mr");
    pair.near.memory[0] = 7;
    pair.near.write_to(1, region->rkey);
    pair.near.endpoint.take_send_completion(0);
    pair.near.write_to(reinterpret_cast<std::uintptr_t>(&far.memory[2]), region->rkey);
    pair.near.endpoint.take_send_completion(0, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(far.memory, (std::array<std::uint8_t, 8>{0, 0, 0, 7}));
}

TEST(Traffic, AThreadThatPollsOneCqSleepsThroughAnothersCompletions) {
    Pair pair;
    std::atomic<bool> is_over = false;
    unsigned polls = 0;
    std::jthread poller([&] {
        for (ibv_wc completion{}; !is_over; ++polls) ibv_poll_cq(pair.near.endpoint.qp()->recv_cq, 1, &completion);
    });
    for (int i = 0; i < 200; ++i) {
        pair.near.write_to(pair.far);
        pair.near.endpoint.take_send_completion(0);
    }
    is_over = true;
    poller.join();
    EXPECT_LT(polls, 100);
}

TEST(Traffic, AThreadThatPollsTwoCqsIsWokenByEither) {
    Pair pair;
    pair.near.write_to(pair.far);
    pair.near.endpoint.take_send_completion(0);
    std::chrono::steady_clock::time_point found;
    std::jthread poller([&] {
        const ibv_qp& qp = *pair.near.endpoint.qp();
        ibv_wc completion{};
        while (ibv_poll_cq(qp.recv_cq, 1, &completion) == 0 && ibv_poll_cq(qp.send_cq, 1, &completion) == 0) {
        }
        found = std::chrono::steady_clock::now();
    });
    usleep(3000);
    const auto posted = std::chrono::steady_clock::now();
    pair.near.write_to(pair.far);
    usleep(2000);
    poller.join();
    EXPECT_LT(found - posted, 10us);
}

TEST(Traffic, SpinOnMemoryEndsWhenTheWriteLands) {
    Pair pair;
    const auto plain = [](volatile std::uint8_t& byte, std::uint8_t wanted) {
        while (byte != wanted) {
        }
    };
    const auto counting = [](volatile std::uint8_t& byte, std::uint8_t wanted) {
        for (std::uint64_t passes = 0; byte != wanted && passes < 1ULL << 40; ++passes) {
        }
    };
    pair.time_to_notice(plain); // fills the adapters' caches
    const auto first = pair.time_to_notice(plain);
    EXPECT_GT(first, 500ns);
    EXPECT_LT(first, 10us);
    EXPECT_NEAR(pair.time_to_notice(plain).count(), first.count(), 1);
    // A loop that counts may be computing, so it does not pay cpu.poll_call for its last look.
    EXPECT_NEAR(pair.time_to_notice(counting).count(), first.count() - 15, 1);
}

TEST(Traffic, ThreadsShareAQueuePair) {
    Pair pair;
    constexpr int threads = 4;
    for (int round = 0; round < 10; ++round) {
        std::vector<std::jthread> writers;
        writers.reserve(threads);
        for (int i = 0; i < threads; ++i) {
            writers.emplace_back([&] {
                pair.near.write_to(pair.far);
                pair.near.endpoint.take_send_completion(0);
            });
        }
    }
    pair.near.endpoint.expect_no_completion();
}

TEST(Traffic, SharedQueueReportsItsLimit) {
    Pair pair({.shared_receives = true});
    for (int i = 0; i < 4; ++i) pair.far.endpoint.post_receive(0, {});
    ibv_srq_attr limit{.srq_limit = 4};
    ASSERT_EQ(ibv_modify_srq(pair.far.endpoint.srq(), &limit, IBV_SRQ_LIMIT), 0);
    pair.near.send_nothing();
    EXPECT_NO_THROW(pair.far.device.await_event(IBV_EVENT_SRQ_LIMIT_REACHED));
}

TEST(Traffic, UnreadEventsGoWithTheirObject) {
    const check::Device device("rnic0", 1);
    pollfd events{device.context->async_fd, POLLIN, 0};
    {
        check::Endpoint endpoint(device, {.shared_receives = true});
        ibv_qp_attr failed{.qp_state = IBV_QPS_INIT, .port_num = 1};
        ASSERT_EQ(
            ibv_modify_qp(endpoint.qp(), &failed, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
            0);
        failed.qp_state = IBV_QPS_ERR;
        ASSERT_EQ(ibv_modify_qp(endpoint.qp(), &failed, IBV_QP_STATE), 0);
        ASSERT_EQ(poll(&events, 1, 1000), 1);
    }
    EXPECT_EQ(poll(&events, 1, 0), 0);
}

TEST(Traffic, WriteToAKilledProcessRunsOutOfRetries) {
    const auto ends = socket_pair();
    const pid_t child = fork();
    Side side(child == 0 ? "rnic1" : "rnic0", {.timeout = 8});
    const check::Peer peer(ends[child == 0 ? 1 : 0]);
    side.endpoint.connect(peer);
    const auto address = peer.exchange(reinterpret_cast<std::uintptr_t>(side.memory.data()));
    const auto key = peer.exchange(side.region->rkey);
    if (child == 0) _exit(pause());

    side.write_to(address, key);
    side.endpoint.take_send_completion(0);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    usleep(10'000);
    side.write_to(address, key);
    EXPECT_NO_THROW(side.endpoint.take_send_completion(0, IBV_WC_RETRY_EXC_ERR));
}

} // namespace
