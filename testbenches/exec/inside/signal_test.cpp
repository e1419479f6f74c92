/// The preloaded library shares three signals with the program. These cases run under `rnicsim exec`.
#include "../verbs_check/endpoint.hpp"

#include <gtest/gtest.h>

#include <csignal>

#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <sys/time.h>

namespace {

volatile std::sig_atomic_t caught = 0;

void catch_signal(int number) { caught = number; }

/// The compiler warns of the older calls.
template <typename Function>
Function* old_call(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// RDTSC raises SIGSEGV, which must not reach the program.
void use_a_trap() {
    const auto start = __builtin_ia32_rdtsc();
    EXPECT_GT(__builtin_ia32_rdtsc(), start);
}

void ring_in_a_millisecond(void (*handler)(int), int flags) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(SIGALRM, &action, nullptr);
    const itimerval soon{.it_value = {0, 1000}};
    setitimer(ITIMER_REAL, &soon, nullptr);
}

class Signals : public testing::Test {
protected:
    void TearDown() override {
        sigset_t none{};
        sigprocmask(SIG_SETMASK, &none, nullptr);
        for (const int number : {SIGSEGV, SIGURG}) signal(number, SIG_DFL);
        caught = 0;
    }

    check::Device device{"rnic0", 0};
};

TEST_F(Signals, EveryOlderCallSetsAHandlerThatGetsOnlyTheProgramsOwn) {
    for (const char* name : {"signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal", "sigset"}) {
        caught = 0;
        old_call<sighandler_t(int, sighandler_t)>(name)(SIGSEGV, catch_signal);
        use_a_trap();
        EXPECT_EQ(caught, 0) << name;
        raise(SIGSEGV);
        EXPECT_EQ(caught, SIGSEGV) << name;
    }
}

TEST_F(Signals, EveryOlderCallSeemsToBlockThem) {
    old_call<int(int)>("sighold")(SIGSEGV);
    old_call<int(int)>("sigignore")(SIGSEGV);
    use_a_trap();
    const int bit = 1 << (SIGSEGV - 1);
    EXPECT_EQ(old_call<int(int)>("sigblock")(-1) & bit, bit);
    use_a_trap();
    old_call<int(int)>("sigsetmask")(0);
    EXPECT_EQ(old_call<int()>("siggetmask")(), 0);
}

TEST_F(Signals, TheProbesSignalWaitsWhileTheProgramBlocksIt) {
    signal(SIGURG, catch_signal);
    old_call<int(int)>("sighold")(SIGURG);
    raise(SIGURG);
    EXPECT_EQ(caught, 0);
    old_call<int(int)>("sigrelse")(SIGURG);
    EXPECT_EQ(caught, SIGURG);
}

TEST_F(Signals, AHandlerMayTrapWhileAllOthersAreSuspended) {
    sigset_t all_but_alarm;
    sigfillset(&all_but_alarm);
    sigdelset(&all_but_alarm, SIGALRM);
    ring_in_a_millisecond([](int number) { use_a_trap(), catch_signal(number); }, 0);
    sigsuspend(&all_but_alarm);
    EXPECT_EQ(caught, SIGALRM);
}

TEST_F(Signals, AWaitForAConnectionEventEndsUnlessTheHandlerRestartsIt) {
    rdma_event_channel* channel = rdma_create_event_channel();
    rdma_cm_event* event = nullptr;
    ring_in_a_millisecond(catch_signal, 0);
    EXPECT_EQ(rdma_get_cm_event(channel, &event), -1);
    EXPECT_EQ(errno, EINTR);

    caught = 0;
    ring_in_a_millisecond([](int) { ring_in_a_millisecond(catch_signal, 0); }, SA_RESTART);
    EXPECT_EQ(rdma_get_cm_event(channel, &event), -1);
    EXPECT_EQ(caught, SIGALRM) << "only the second signal ends it";
    rdma_destroy_event_channel(channel);
}

} // namespace
