/// What a process sees once it has opened a device. These cases run under `rnicsim exec`.
#include "../verbs_check/endpoint.hpp"

#include <gtest/gtest.h>

#include <condition_variable>
#include <csignal>
#include <thread>

#include <aio.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Measured before the process has looked for a device. A reading that was interrupted is taken again.
const double real_cycles_per_millisecond = [] {
    const auto read_both = [] {
        for (;;) {
            const auto before = Clock::now();
            const auto cycles = __builtin_ia32_rdtsc();
            if (Clock::now() - before < 10us) return std::pair{cycles, before};
        }
    };
    const auto first = read_both();
    usleep(5000);
    const auto second = read_both();
    return static_cast<double>(second.first - first.first) / ((second.second - first.second) / 1.0ms);
}();

class Process : public testing::Test {
protected:
    template <typename Action>
    static Clock::duration time_of(const Action& action) {
        const auto start = Clock::now();
        action();
        return Clock::now() - start;
    }

    static int status_of_child(void (*action)()) {
        const pid_t child = fork();
        if (child == 0) {
            action();
            _exit(0);
        }
        int status = 0;
        waitpid(child, &status, 0);
        return status;
    }

    check::Device device{"rnic0", 0};
};

TEST_F(Process, SleepLastsExactlyAsLongAsAsked) {
    const auto slept = time_of([] { usleep(3000); });
    EXPECT_GE(slept, 3ms);
    EXPECT_LT(slept, 3ms + 1us);
}

TEST_F(Process, ComputingTakesNoSimulatedTime) {
    EXPECT_LT(time_of([] {
                  const std::clock_t start = std::clock();
                  while (std::clock() - start < CLOCKS_PER_SEC / 100) {
                  }
              }),
              1us);
}

TEST_F(Process, CycleCounterKeepsTheRateThatItHadAtTheStart) {
    const auto start = __builtin_ia32_rdtsc();
    usleep(1000);
    EXPECT_NEAR(static_cast<double>(__builtin_ia32_rdtsc() - start), real_cycles_per_millisecond,
                real_cycles_per_millisecond / 100);
}

TEST_F(Process, AlarmCutsASleepShort) {
    signal(SIGALRM, [](int) {});
    const itimerval soon{.it_value = {0, 2000}};
    const auto slept = time_of([&] {
        setitimer(ITIMER_REAL, &soon, nullptr);
        EXPECT_EQ(usleep(900'000), -1);
    });
    EXPECT_GE(slept, 2ms);
    EXPECT_LT(slept, 2ms + 1us);
}

TEST_F(Process, AlarmEndsASpinOnItsFlag) {
    static volatile std::sig_atomic_t rung = 0;
    signal(SIGALRM, [](int) { rung = 1; });
    const itimerval soon{.it_value = {0, 5000}};
    const auto spun = time_of([&] {
        setitimer(ITIMER_REAL, &soon, nullptr);
        while (rung == 0) {
        }
    });
    EXPECT_GE(spun, 5ms);
    EXPECT_LT(spun, 5ms + 1us);
}

TEST_F(Process, TimeoutsPassOnTheSimulatedClock) {
    EXPECT_GE(time_of([] { poll(nullptr, 0, 5); }), 5ms);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable never_notified;
    EXPECT_GE(time_of([&] { never_notified.wait_for(lock, 5ms, [] { return false; }); }), 5ms);
}

TEST_F(Process, ThreadsSleepSideBySide) {
    std::array<Clock::duration, 2> slept{};
    {
        const std::jthread first([&] { slept[0] = time_of([] { usleep(2000); }); });
        const std::jthread second([&] { slept[1] = time_of([] { usleep(1000); }); });
    }
    EXPECT_LT(slept[0], 2ms + 1us);
    EXPECT_LT(slept[1], 1ms + 1us);
}

TEST_F(Process, StartsOtherPrograms) {
    EXPECT_EQ(std::system("ibv_devices | grep -q rnic1"), 0);
    EXPECT_EQ(status_of_child([] { _exit(execlp("true", "true", nullptr)); }), 0);
}

TEST_F(Process, MayCloseAllItsDescriptors) {
    const int status = status_of_child([] {
        usleep(1);
        for (int descriptor = 3; descriptor < 1000; ++descriptor) close(descriptor);
        close_range(3, ~0U, 0);
        closefrom(3);
        usleep(1);
    });
    EXPECT_EQ(status, 0);
}

TEST_F(Process, UsesTheCLibrarysOwnThreads) {
    char byte = 0;
    aiocb request{.aio_fildes = memfd_create("aio", 0), .aio_buf = &byte, .aio_nbytes = 1};
    ASSERT_EQ(aio_write(&request), 0);
    while (aio_error(&request) == EINPROGRESS) usleep(100);
    usleep(100); // the thread reads the clock as it goes idle
    EXPECT_EQ(aio_return(&request), 1);
}

TEST_F(Process, DiesOfItsOwnBadPointer) {
    const int status = status_of_child(
        [] { *static_cast<volatile int*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1; });
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST_F(Process, OwnFaultHandlerGetsItsFaultsButNotOurs) {
    const int status = status_of_child([] {
        static volatile std::sig_atomic_t fault_is_due = 0;
        signal(SIGSEGV, [](int) { _exit(fault_is_due != 0 ? 42 : 1); });
        [[maybe_unused]] volatile auto cycles = __builtin_ia32_rdtsc();
        fault_is_due = 1;
        *static_cast<volatile int*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
    });
    EXPECT_EQ(WEXITSTATUS(status), 42);
}

TEST_F(Process, CannotRegisterMemoryThatItLacks) {
    auto* pages = static_cast<std::uint8_t*>(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    munmap(pages + 4096, 4096);
    EXPECT_EQ(ibv_reg_mr(device.pd.get(), pages, 4097, 0), nullptr);
    EXPECT_EQ(errno, EFAULT);
    EXPECT_EQ(ibv_reg_mr(device.pd.get(), pages, 4096, int{IBV_ACCESS_LOCAL_WRITE}), nullptr);
    EXPECT_EQ(errno, EFAULT);
    EXPECT_NO_THROW(check::own(ibv_reg_mr(device.pd.get(), pages, 4096, 0), ibv_dereg_mr, "ibv_reg_mr"));
}

TEST_F(Process, CannotUseAnotherContextsObjects) {
    const check::Device other("rnic0", 0);
    ibv_pd borrowed{device.context.get(), other.pd->handle};
    std::array<char, 8> memory{};
    EXPECT_EQ(ibv_reg_mr(&borrowed, memory.data(), memory.size(), 0), nullptr);
    EXPECT_EQ(errno, EINVAL);
}

TEST_F(Process, TruncatedCommandsAreRefused) {
    for (std::uint32_t code = 0; code < 64; ++code) {
        const ib_uverbs_cmd_hdr header{code, sizeof header / 4, 0};
        EXPECT_EQ(write(device.context->cmd_fd, &header, sizeof header), -1) << code;
    }
    ibv_port_attr port{};
    EXPECT_EQ(ibv_query_port(device.context.get(), 1, &port), 0);
}

} // namespace
