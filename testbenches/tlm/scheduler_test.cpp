#include <support/bench.hpp>

#include <rnicsim/support/random.hpp>

namespace rnicsim::bench {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class Stages : public Bench {
protected:
    std::vector<std::pair<char, Time>> woken;
    Timer a{[this] { woken.emplace_back('a', now()); }};
    Timer b{[this] { woken.emplace_back('b', now()); }};
    TimedQueue<char> queue{[this](char& item) { woken.emplace_back(item, now()); }};
    Sleeper sleeper;
};

BENCH(Stages, OfOneInstantRunInTheOrderTheirTimersWereBuilt) {
    b.wake_at(5us);
    a.wake_at(5us);
    settle();
    EXPECT_THAT(woken, ElementsAre(Pair('a', 5us), Pair('b', 5us)));
}

BENCH(Stages, WakeOnceAtTheEarliestTimeAskedForAndNotWhenCancelled) {
    a.wake_at(7us);
    a.wake_at(3us);
    a.wake_at(9us);
    b.wake_at(2us);
    b.cancel();
    settle();
    EXPECT_THAT(woken, ElementsAre(Pair('a', 3us)));
}

BENCH(Stages, GetQueuedItemsByTimeAndThenInTheOrderPushed) {
    queue.push(20ns, 'x');
    queue.push(10ns, 'y');
    queue.push(20ns, 'z');
    settle();
    EXPECT_THAT(woken, ElementsAre(Pair('y', 10ns), Pair('x', 20ns), Pair('z', 20ns)));
}

BENCH(Stages, DoNotRunPastTheHorizon) {
    SimulationContext::outermost().scheduler.set_horizon(4us);
    a.wake_at(5us);
    wait_for(4us);
    EXPECT_THAT(woken, IsEmpty());
    SimulationContext::outermost().scheduler.set_horizon(never);
    settle();
    EXPECT_THAT(woken, ElementsAre(Pair('a', 5us)));
}

BENCH(Stages, CanBringASleepersWakingForward) {
    Timer alarm([this] { sleeper.wake_at(now() + 1us); });
    alarm.wake_at(10us);
    EXPECT_EQ(sleeper.sleep_until(1ms), 11us);
}

TEST_F(Stages, RunInTimeOrderAmongManyTimersWhileRunningAheadOfTheKernel) {
    SimulationContext::outermost().settings.run_ahead = true;
    Random random(1, "timers");
    std::vector<Time> expected;
    std::vector<Time> seen;
    std::vector<std::unique_ptr<Timer>> timers(300);
    for (auto& timer : timers) timer = std::make_unique<Timer>([&] { seen.push_back(now()); });
    run([&] {
        std::vector<Time> due(timers.size());
        for (std::size_t i = 0; i < timers.size(); ++i) timers[i]->wake_at(due[i] = Time{random.below(1'000'000'000)});
        for (std::size_t i = 0; i < timers.size(); ++i) i % 3 == 0 ? timers[i]->cancel() : expected.push_back(due[i]);
        wait_for(2ms);
    });
    std::sort(expected.begin(), expected.end());
    EXPECT_EQ(seen, expected);
}

/// Its members stand in the opposite order to the one that it states.
struct StatedOrder : Module {
    struct Part : Module {
        Part(const sc_core::sc_module_name& name, std::string& log, char first)
            : Module(name), second_stage(StageOrder{2}, [&log, first] { log += static_cast<char>(first + 1); }),
              first_stage(StageOrder{1}, [&log, first] { log += first; }) {
            second_stage.wake_at(1us);
            first_stage.wake_at(1us);
        }
        Timer second_stage;
        Timer first_stage;
    };

    explicit StatedOrder(const sc_core::sc_module_name& name) : Module(name) {
        order_stages({&early, &late});
        own.wake_at(1us);
    }

    std::string log;
    Timer own{[this] { log += 'e'; }};
    Part late{"late", log, 'c'};
    Part early{"early", log, 'a'};
};

struct StageOrderBench : bench::Bench {
    StatedOrder module{"module"};
};

BENCH(StageOrderBench, IsWhatIsStatedAndNotThatOfTheMembers) {
    settle();
    EXPECT_EQ(module.log, "abcde");
}

} // namespace
} // namespace rnicsim::bench
