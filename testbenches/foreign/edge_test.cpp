/// What the adapter promises to a platform that knows only the base protocol.
#include "platform.hpp"

namespace rnicsim::foreign {
namespace {

using testing::HasSubstr;

class Edge : public TwoBoards {
protected:
    /// From posting a SEND until its receive has completed, when all of it must be in memory.
    static Duration send_across(End& from, End& to, std::uint8_t value) {
        std::ranges::fill(from.buffer.bytes(), value);
        to.qp.post_receive({.sges = {&to.sge, 1}});
        to.computer.sleep_until(to.computer.now() + 200us);
        const Time start = from.computer.now();
        from.qp.post_send({.opcode = Opcode::send, .sges = {&from.sge, 1}});
        EXPECT_EQ(to.cq.wait(1ms).value().status, Status::success);
        EXPECT_EQ(std::ranges::count(to.buffer.bytes(), value), End::bytes);
        const Duration taken = to.computer.now() - start;
        from.cq.wait(1ms);
        return taken;
    }

    /// Calls `body` with two connected ends.
    void run_ends(const std::function<void(End&, End&)>& body) {
        run([&] {
            End one{left->computer};
            End other{right->computer};
            connect(one, other);
            body(one, other);
        });
    }
};

TEST_BOTH_TIMINGS(Edge, ACompletionNeverPassesItsPayload) {
    build(MemoryKind::reordering, {}, {.settings = {{"adapter.interface", "native"}}});
    run_ends([](End& one, End& other) {
        for (std::uint8_t value = 1; value < 20; ++value) send_across(one, other, value);
    });
}

TEST_BOTH_TIMINGS(Edge, AnInterruptNeverPassesItsCompletion) {
    build(MemoryKind::reordering);
    run_ends([](End& one, End& other) {
        for (int i = 0; i < 20; ++i) {
            other.qp.post_receive({.sges = {&other.sge, 1}});
            other.cq.arm();
            one.qp.post_send({.opcode = Opcode::send, .sges = {&one.sge, 1}});
            ASSERT_TRUE(other.cq.wait_for_notification(1ms));
            EXPECT_TRUE(other.cq.wait(0ns));
            one.cq.wait(1ms);
        }
    });
}

TEST_BOTH_TIMINGS(Edge, TheLinkAddsItsLatencyEachWay) {
    build(MemoryKind::prompt, {}, {.settings = {{"pcie.latency", "2us"}}, .with_link = true});
    run([this] {
        const auto time_to_read = [](Computer& computer) {
            const Time start = computer.now();
            computer.read_config(0, 4);
            return to_nanoseconds(computer.now() - start);
        };
        EXPECT_EQ(time_to_read(left->computer), 0);
        EXPECT_NEAR(time_to_read(right->computer), 4000, 10);
    });
}

TEST_BOTH_TIMINGS(Edge, AMemoryThatWaitsHoldsUpNeitherAnotherAdapterNorItsOwnRegisters) {
    build(MemoryKind::waiting);
    run([this] {
        const driver::Device other(right->computer, {});
        left->computer.extra_wait = 20us;
        sc_core::sc_spawn([this] {
            static const auto* const slow = new driver::Device(left->computer, {});
            (void)slow;
        });
        for (int i = 0; i < 50; ++i) {
            for (Computer* computer : {&left->computer, &right->computer}) {
                computer->sleep_until(computer->now() + 1us);
                const Time start = computer->now();
                computer->read_config(0, 4);
                EXPECT_EQ(computer->now(), start);
            }
        }
    });
}

class SharedBus : public Edge {
protected:
    /// The reference driver reads ERR at once, and so holds the bus that the adapter needs to answer it.
    void expect_deadlock_within(Duration limit) {
        build(MemoryKind::waiting);
        left->computer.shares_bus = true;
        expect_diagnosis("bus-deadlock");
        sc_core::sc_spawn([this] { const driver::Device device(left->computer, {}); });
        sc_core::sc_start(to_sc_time(limit));
        ASSERT_EQ(diagnoses().size(), 1);
        EXPECT_THAT(diagnoses()[0].subject, HasSubstr("read of 4 bytes at 0x80004014 on left.nic.endpoint.mmio"));
        EXPECT_THAT(diagnoses()[0].detail, testing::ContainsRegex("whose read of .* on left.nic.endpoint.dma"));
    }
};

TEST_BOTH_TIMINGS(SharedBus, ADeadlockIsNamedAsSoonAsNothingElseRuns) { expect_deadlock_within(30us); }

TEST_BOTH_TIMINGS(SharedBus, ADeadlockIsNamedWhileAClockRunsOn) {
    const sc_core::sc_clock clock("clock", 1, sc_core::SC_US);
    expect_deadlock_within(600us);
}

TEST_BOTH_TIMINGS(Edge, ASlowMemoryIsNoDeadlock) {
    build(MemoryKind::waiting);
    left->computer.extra_wait = 300us;
    run([this] { EXPECT_EQ(driver::Device(left->computer, {}).execute(command::QueryPort{}).error, Error::none); });
}

class Quantum : public Edge {
protected:
    /// How far the adapter runs ahead of the kernel during a command that takes 2 us.
    Duration lead_with(Duration global, std::vector<std::pair<std::string, std::string>> settings = {}) {
        settings.emplace_back("simulation.timing", "lt");
        build(MemoryKind::prompt, {.settings = settings});
        tlm::tlm_global_quantum::instance().set(to_sc_time(global));
        run([this] { const driver::Device device(left->computer, {}); });
        return left->computer.longest_annotation;
    }
};

TEST_F(Quantum, FollowsASmallGlobalOne) { EXPECT_LE(lead_with(10ns), 100ns); }
TEST_F(Quantum, FollowsALargeGlobalOne) { EXPECT_GT(lead_with(100us), 2us); }
TEST_F(Quantum, OfTheAdapterWinsOverTheGlobalOne) {
    EXPECT_LE(lead_with(100us, {{"simulation.quantum", "10ns"}}), 100ns);
}

TEST(Nics, HaveTheirOwnSettingsAndOtherwiseThoseOfTheFirst) {
    const Nic first("first", {.settings = {{"simulation.timing", "lt"}, {"simulation.seed", "5"}}});
    const Nic second(std::string("second"), {.settings = {{"simulation.seed", "6"}}});
    EXPECT_EQ(first.settings().seed, 5);
    EXPECT_EQ(second.settings().seed, 6);
    EXPECT_EQ(second.settings().timing, Timing::lt);
    EXPECT_EQ(sc_core::sc_find_object("second.roce")->get_parent_object(), &second);
}

} // namespace
} // namespace rnicsim::foreign
