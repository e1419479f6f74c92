/// What tells a hang from software that is slow or idle, on every host interface.
#include "scene.hpp"

#include <rnicsim/observe/rules/evidence.hpp>

namespace rnicsim::bench::faulty {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Hangs : public Pair, public testing::WithParamInterface<std::string_view> {
protected:
    explicit Hangs(const adapter::DeviceFaults& faults = {})
        : Pair({.interface = {.name = std::string(GetParam())}, .adapter = {.faults = faults}}) {}

    void play(const std::function<void(Scene&)>& body) {
        run([&] {
            // Never destroyed: threads still wait on it.
            static auto* const scene = new Scene(host0, host1);
            scene->connect_with({}, {});
            body(*scene);
        });
    }
    static void mask_vector(const Scene& s, InterruptCause cause, std::uint32_t masked = 1) {
        s.poke(s.bar(pcie::msix_bar) + std::uint64_t{16} * raw(cause) + 12, masked);
        s.pause();
    }
    std::string only_finding() const {
        EXPECT_EQ(diagnoses().size(), 1);
        return diagnoses().empty() ? "" : diagnoses()[0].subject + ": " + diagnoses()[0].detail;
    }
    void look(int times, std::optional<Duration> leeway = HangWatch::look_interval) {
        for (int i = 0; i < times; ++i) watch.look([leeway](const auto&) { return leeway; });
    }

    HangWatch watch{{{0, &host0}}};
};

TEST_P(Hangs, ASoundDriverLeavesNothingUndone) {
    play([this](Scene& s) {
        for (int round = 0; round < 300; ++round) {
            if (round == 150) {
                s.a.qp.move_to(QpState::reset);
                s.b.qp.move_to(QpState::reset);
                look(4);
                s.connect_with({}, {});
                look(4);
            }
            s.a.qp.post_receive({.id = 1});
            s.b.qp.post_send({.opcode = Opcode::send});
            s.a.cq.arm();
            s.complete();
            ASSERT_TRUE(s.a.cq.wait_for_notification(1ms));
            ASSERT_TRUE(s.a.cq.wait(1ms) && s.a.cq.wait(1ms) && s.b.cq.wait(1ms));
            s.b.cq.arm();
            s.a.cq.arm();
            s.pause();
            ASSERT_EQ(who_waits(), "") << "round " << round;
        }
    });
}

TEST_P(Hangs, CompletionsThatNobodyWaitsForAreOnlyMentioned) {
    play([this](Scene& s) {
        host0.host.cpu.spawn("bystander", [&s] { s.a.device.wait_for_event(); });
        s.complete();
        s.complete();
        s.hang();
        EXPECT_THAT(who_waits(), ContainsRegex("host0: CQ 1, of QP .*: it has 2 completions .* never been armed"));
    });
}

TEST_P(Hangs, ACqThatIsNotArmedAgainIsNamed) {
    expect_diagnosis("cq-unpolled");
    play([](Scene& s) {
        s.a.cq.arm();
        s.complete();
        ASSERT_TRUE(s.a.cq.wait_for_notification(1ms));
        s.complete();
        s.await_notification();
        s.hang();
    });
    EXPECT_THAT(only_finding(),
                HasSubstr("it has 2 completions beyond its consumer index, and has not been armed since"));
}

TEST_P(Hangs, ACqThatIsArmedForSolicitedCompletionsMayKeepOthers) {
    play([](Scene& s) {
        s.a.cq.arm(true);
        s.complete();
        s.await_notification();
        s.hang();
    });
}

TEST_P(Hangs, AMaskedVectorIsNamedAndNotTheCqBehindIt) {
    expect_diagnosis("interrupt-held");
    play([](Scene& s) {
        mask_vector(s, InterruptCause::completion);
        s.a.qp.post_receive({.id = 1});
        s.a.cq.arm();
        s.complete();
        s.await_notification();
        s.hang();
        EXPECT_THAT(who_waits(), testing::StartsWith("\n  host0: notification_ring: the interrupt"));
        EXPECT_THAT(who_waits(), testing::Not(ContainsRegex("CQ 1|for messages")));
    });
    EXPECT_THAT(only_finding(), HasSubstr("the mask bit of MSI-X vector 2"));
}

TEST_P(Hangs, TheFunctionMaskIsNamed) {
    expect_diagnosis("interrupt-held");
    play([](Scene& s) {
        std::uint32_t capability = s.machine.read_config(pcie::device_config_base + 0x34, 1);
        while (s.machine.read_config(pcie::device_config_base + capability, 1) != 0x11)
            capability = s.machine.read_config(pcie::device_config_base + capability + 1, 1);
        s.config(capability + 2, 0xc000);
        s.a.cq.arm();
        s.complete();
        s.await_notification();
        s.hang();
    });
    EXPECT_THAT(only_finding(), HasSubstr("function mask"));
}

TEST_P(Hangs, AMaskIsNoFaultOnceSoftwareHasTakenTheEntries) {
    play([this](Scene& s) {
        mask_vector(s, InterruptCause::completion);
        s.a.cq.arm();
        s.complete();
        ASSERT_TRUE(s.a.cq.wait(1ms));
        { const CompletionQueue its_destruction_drains_the_rings(s.a.device, 4); }
        s.a.cq.arm();
        s.pause();
        look(4);
    });
}

TEST_P(Hangs, OnlyTimeThatSoftwareHasHadCounts) {
    expect_diagnosis("answer-uncollected");
    play([this](Scene& s) {
        s.run_without_reading_err();
        s.pause();
        look(10, std::nullopt);
        EXPECT_EQ(watch.longest_doubt(), 0);
        look(10, 0ns);
        EXPECT_EQ(watch.longest_doubt(), 10);
        look(1);
        s.run_without_reading_err();
        s.pause();
        look(2);
        EXPECT_THAT(diagnoses(), testing::IsEmpty());
        look(10);
    });
    EXPECT_EQ(only_finding(), "DESTROY_PD: it has ended with no interrupt, and ERR has not been read");
}

INSTANTIATE_TEST_SUITE_P(Interfaces, Hangs, testing::Values("native", "pvrdma", "mlx5", "ocrdma", "ionic"),
                         [](const auto& parameter) { return std::string(parameter.param); });

/// Only it has receive doorbells beside an index in memory, and interrupts for commands.
class PvrdmaHangs : public Hangs {};

TEST_P(PvrdmaHangs, AMissingReceiveDoorbellIsNamedUnlessAnotherMakesUpForIt) {
    expect_diagnosis("doorbell-missing");
    play([this](Scene& s) {
        SharedReceiveQueue srq(s.a.pd, 4);
        const QueuePair first(s.a.pd, s.a.cq, s.a.cq, {.srq = &srq});
        const QueuePair second(s.a.pd, s.a.cq, s.a.cq, {.srq = &srq});
        s.machine.without_writes([&] {
            s.a.qp.post_receive({.id = 1});
            srq.post({.id = 1});
        });
        look(2);
        s.a.qp.post_receive({.id = 2});
        s.pause();
        look(4);
    });
    EXPECT_THAT(only_finding(), ContainsRegex("^SRQ .*moved by 1,"));
}

TEST_P(PvrdmaHangs, ACommandsInterruptIsMissedOnlyUntilTheDriverGoesOnWithoutIt) {
    expect_diagnosis("interrupt-held");
    time_limit = 60s;
    play([this](Scene& s) {
        s.set_register(register_offset("IMR"), 1);
        s.run(command::QueryPort{});
        look(4);
        s.run(command::QueryPort{});
        look(4);
    });
    EXPECT_EQ(only_finding(), "QUERY_PORT: the interrupt for its answer is held back by bit 0 of IMR, which is 0x1");
}

TEST_P(PvrdmaHangs, ADriverThatPollsNeedsNoInterrupt) {
    run([this] {
        Side a(host0, InterruptMode::polling);
        Side b(host1);
        connect(a, b);
        a.cq.arm();
        a.qp.post_send({.opcode = Opcode::write, .flags = send_flags::signalled});
        ASSERT_EQ(a.next_status(), Status::success);
        settle();
        look(4);
    });
}

TEST_P(PvrdmaHangs, AnAnswerInIcrMustBeRead) {
    expect_diagnosis("answer-uncollected");
    time_limit = 60s;
    run([this] {
        Device device(host0.machine(), {InterruptMode::intx});
        look(4);
        host0.machine().set_interrupt_handler({});
        EXPECT_EQ(device.execute(command::QueryPort{}).error, Error::timed_out);
        look(4);
    });
    EXPECT_THAT(only_finding(), HasSubstr("ICR has not been read"));
}

INSTANTIATE_TEST_SUITE_P(Interfaces, PvrdmaHangs, testing::Values("pvrdma"));

class LostInterrupt : public Hangs {
protected:
    LostInterrupt() : Hangs({.lost_interrupt = 1}) {}
};

TEST_P(LostInterrupt, IsNotBlamedOnSoftware) {
    play([](Scene& s) {
        s.a.cq.arm();
        s.complete();
        s.await_notification();
        s.hang();
        EXPECT_THAT(who_waits(), HasSubstr("notification_ring: 1 entries have not been consumed"));
    });
}

INSTANTIATE_TEST_SUITE_P(Interfaces, LostInterrupt, testing::Values("native"));

} // namespace
} // namespace rnicsim::bench::faulty
