/// A thread's calls, once it has made enough of them to have a mailbox. These cases run under `rnicsim exec`.
#include "../verbs_check/endpoint.hpp"
#include "forger.hpp"

#include <rnicsim/abi/compute.h>
#include <rnicsim/abi/exec_mailbox.hpp>

#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

namespace {

using namespace std::chrono_literals;
namespace protocol = rnicsim::exec;
using protocol::Call;
using Clock = std::chrono::steady_clock;

/// Returns whether they have taken the simulated time that they should.
bool make_calls() {
    constexpr int count = 200;
    rnicsim_compute(1000); // a thread that has just been woken may not hold time yet
    const auto start = Clock::now();
    for (int i = 0; i < count; ++i) rnicsim_compute(1000);
    return (Clock::now() - start) / 1us == count;
}

int mapped_mailboxes() {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("rnicsim-mailbox") != line.npos ? 1 : 0;
    return count;
}

int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

class Handover : public testing::Test {
protected:
    void SetUp() override { ASSERT_TRUE(make_calls()); }

    check::Device device{"rnic0", 0};
};

TEST_F(Handover, AThreadsMailboxGoesWithIt) {
    const int before = mapped_mailboxes();
    std::jthread([&] {
        EXPECT_TRUE(make_calls());
        EXPECT_EQ(mapped_mailboxes(), before + 1);
    }).join();
    EXPECT_EQ(mapped_mailboxes(), before);
}

TEST_F(Handover, AChildGetsAMailboxOfItsOwnAndNotItsParents) {
    const pid_t child = fork();
    if (child == 0) {
        const int inherited = mapped_mailboxes();
        usleep(1);
        _exit(inherited == 0 && make_calls() && mapped_mailboxes() == 1 ? 0 : 1);
    }
    EXPECT_EQ(status_of(child), 0);
    EXPECT_TRUE(make_calls());
}

TEST_F(Handover, AProcessMayBeKilledInTheMiddleOfItsCalls) {
    for (int round = 0; round < 5; ++round) {
        std::array<int, 2> ends{};
        ASSERT_EQ(pipe(ends.data()), 0);
        char byte = 0;
        const pid_t child = fork();
        if (child == 0) {
            make_calls();
            for (std::ignore = write(ends[1], &byte, 1);;) make_calls();
        }
        ASSERT_EQ(read(ends[0], &byte, 1), 1);
        kill(child, SIGKILL);
        EXPECT_EQ(status_of(child), SIGKILL);
        for (const int end : ends) close(end);
        EXPECT_TRUE(make_calls());
    }
}

// The alarm and the end of the first sleep coincide, so the thread may ask to interrupt a sleep that is over.
TEST_F(Handover, AnInterruptDoesNotReachTheNextSleep) {
    static volatile std::sig_atomic_t has_rung = 0;
    signal(SIGALRM, [](int) { has_rung = 1; });
    for (int round = 0; round < 200; ++round) {
        has_rung = 0;
        const itimerval soon{.it_value = {0, 5}};
        setitimer(ITIMER_REAL, &soon, nullptr);
        while (has_rung == 0) usleep(5);
        const auto start = Clock::now();
        ASSERT_EQ(usleep(20), 0);
        ASSERT_GE(Clock::now() - start, 20us);
    }
}

TEST_F(Handover, ASpinLockPassesOnWhenItsHolderHasComputed) {
    pthread_spinlock_t lock{};
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&lock);
    const auto start = Clock::now();
    Clock::duration waited{};
    std::jthread other([&] {
        rnicsim_compute(10'000);
        pthread_spin_lock(&lock);
        waited = Clock::now() - start;
        pthread_spin_unlock(&lock);
    });
    rnicsim_compute(50'000);
    pthread_spin_unlock(&lock);
    rnicsim_compute(50'000);
    other.join();
    EXPECT_EQ(waited / 1us, 50);
}

TEST_F(Handover, AConnectionThatAsksForASecondMailboxIsCutOff) {
    const check::Forger forger;
    EXPECT_EQ(forger.ask({Call::mailbox}, 0).error, 0);
    EXPECT_EQ(forger.ask({Call::mailbox}, 0).error, ECONNRESET);
    EXPECT_TRUE(make_calls());
}

TEST_F(Handover, ScribblingOnAMailboxHarmsNoOtherConnection) {
    std::mt19937 random(1);
    for (int round = 0; round < 50; ++round) {
        const check::Forger forger;
        const int file = forger.ask_for_descriptor(Call::mailbox);
        void* const page = mmap(nullptr, sizeof(protocol::Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        ASSERT_NE(page, MAP_FAILED);
        auto& mailbox = *static_cast<protocol::Mailbox*>(page);
        for (int i = 0; i < 200; ++i) {
            const auto size = static_cast<std::uint32_t>(random() >> random() % 32);
            mailbox.request.header = {i % 2 == 0 ? Call::store : Call::catch_up, size, {}, random()};
            mailbox.thread_core = static_cast<std::int32_t>(random());
            mailbox.reply.state = static_cast<decltype(mailbox.reply)::State>(random() % 4);
            mailbox.request.state = static_cast<decltype(mailbox.request)::State>(random() % 4);
        }
        munmap(page, sizeof(protocol::Mailbox));
    }
    EXPECT_TRUE(make_calls());
    ibv_port_attr port{};
    EXPECT_EQ(ibv_query_port(device.context.get(), 1, &port), 0);
}

} // namespace
