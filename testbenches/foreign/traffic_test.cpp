/// Scored random traffic on every kind of foreign memory, interface and timing mode.
#include "platform.hpp"

#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/kit/checkers.hpp>
#include <rnicsim/kit/scored_traffic.hpp>

namespace rnicsim::foreign {
namespace {

constexpr auto memory_names =
    std::to_array<std::string_view>({"prompt", "direct", "waiting", "reordering", "back_pressure"});

class RandomTraffic : public TwoBoards {
protected:
    /// RNICSIM_ROUNDS asks for more.
    void play(driver::InterruptMode interrupts = driver::InterruptMode::msix) {
        for (const char* rule : {"lkey-unknown", "rkey-unknown", "rkey-range", "receive-length"}) allow_diagnosis(rule);
        const char* asked = std::getenv("RNICSIM_ROUNDS");
        time_limit = 100s;
        run([this, interrupts, rounds = asked != nullptr ? std::atoi(asked) : 6] {
            driver::Device one(left->computer, {interrupts});
            driver::Device other(right->computer, {interrupts});
            kit::ScoredTraffic traffic(Random(1, testing::UnitTest::GetInstance()->current_test_info()->name()).next(),
                                       [](const std::string& complaint) { ADD_FAILURE() << complaint; });
            for (int round = 0; round < rounds && !HasFailure(); ++round) {
                traffic.random_round({&one, &other}, {.most_bytes = 9000, .mistake_rate = 0.2});
                checkers_.check_wire();
            }
        });
    }

private:
    kit::Checkers checkers_{[](const std::string& violation) { ADD_FAILURE() << violation; }};
};

using Combination = std::tuple<std::string_view, MemoryKind, Timing>;

class EveryPlatform : public RandomTraffic, public testing::WithParamInterface<Combination> {};

TEST_P(EveryPlatform, CarriesRandomTraffic) {
    const auto [interface, kind, timing] = GetParam();
    // With caches this small, fills are frequent.
    const Nic::Options options{.settings = {{"simulation.timing", timing == Timing::lt ? "lt" : "at"},
                                            {"adapter.interface", std::string(interface)},
                                            {"adapter.qp_cache.entries", "1"},
                                            {"adapter.translation_cache.entries", "2"}}};
    build(kind, options, options);
    play();
    if (kind == MemoryKind::reordering && timing == Timing::at) {
        EXPECT_GT(left->computer.overtaken, 0) << "reads should still overlap";
    }
}

INSTANTIATE_TEST_SUITE_P(Foreign, EveryPlatform,
                         testing::Combine(testing::ValuesIn(interfaces::interface_names()),
                                          testing::Values(MemoryKind::direct, MemoryKind::waiting,
                                                          MemoryKind::reordering, MemoryKind::back_pressure),
                                          testing::Values(Timing::lt, Timing::at)),
                         [](const auto& parameter) {
                             return fmt::format("{}_{}_{}", std::get<0>(parameter.param),
                                                memory_names[raw(std::get<1>(parameter.param))],
                                                std::get<2>(parameter.param) == Timing::lt ? "lt" : "at");
                         });

TEST_BOTH_TIMINGS(RandomTraffic, PassesBehindTheLinkWithEveryBlockTimed) {
    Nic::Options options{.with_link = true};
    for (const char* path : {"registers.latency", "registers.access_time", "completions.latency",
                             "completions.entry_time", "notification_ring.latency", "notification_ring.entry_time",
                             "async_ring.latency", "async_ring.entry_time", "msix.latency", "msix.message_time"})
        options.settings.emplace_back(std::string("adapter.") + path, "3us");
    build(MemoryKind::reordering, options, options);
    play();
}

TEST_BOTH_TIMINGS(RandomTraffic, PassesBetweenAdaptersOfDifferentTimingModes) {
    build(MemoryKind::reordering, {}, {.settings = {{"simulation.timing", loosely_timed() ? "at" : "lt"}}});
    EXPECT_NE(left->nic.settings().timing, right->nic.settings().timing);
    play();
}

TEST_BOTH_TIMINGS(RandomTraffic, PassesOnASharedBusIfTheDriverPausesBeforeItReadsErr) {
    build(MemoryKind::waiting);
    for (Computer* computer : {&left->computer, &right->computer}) {
        computer->shares_bus = true;
        computer->pause_before_status = 40us;
    }
    play();
}

TEST_BOTH_TIMINGS(RandomTraffic, PassesWithLegacyInterrupts) {
    build(MemoryKind::waiting);
    play(driver::InterruptMode::intx);
}

TEST_F(RandomTraffic, PassesWithAQuantumLongerThanTheAckTimeOut) {
    tlm::tlm_global_quantum::instance().set(to_sc_time(10ms));
    const Nic::Options loose{.settings = {{"simulation.timing", "lt"}}};
    build(MemoryKind::waiting, loose, loose);
    play();
}

TEST_BOTH_TIMINGS(RandomTraffic, PassesOnAMemoryThatVouchesForItsOrder) {
    build(MemoryKind::prompt, {.memory_keeps_order = true}, {.with_link = true, .memory_keeps_order = true});
    play();
}

} // namespace
} // namespace rnicsim::foreign
