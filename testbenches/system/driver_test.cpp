#include "pair.hpp"

#include <rnicsim/driver/perf/perf_test.hpp>

namespace rnicsim::bench {
namespace {

using namespace driver;

class DriverBench : public Pair {
protected:
    void take_a_notification_and_an_event(InterruptMode mode) {
        Side a(host0, mode);
        Side b(host1, mode);
        connect(a, b);
        b.qp.post_receive({.id = 4});
        b.cq.arm();
        EXPECT_FALSE(b.cq.wait_for_notification(20us));
        a.qp.post_send({.opcode = Opcode::send_with_immediate, .immediate = 0x01020304});
        ASSERT_TRUE(b.cq.wait_for_notification(1ms));
        EXPECT_EQ(b.cq.wait(0ns).value().immediate, 0x01020304);

        b.qp.modify(qp_mask::state | qp_mask::notify_when_drained, {.state = QpState::sqd, .notify_when_drained = 1});
        EXPECT_THAT(b.device.wait_for_event(1ms).value(),
                    testing::FieldsAre(EventType::send_queue_drained, raw(b.qp.handle())));
        EXPECT_EQ(statistic(host1.host.cpu, "interrupts") != 0, mode != InterruptMode::polling);
        EXPECT_EQ(statistic(host1.host.root_complex, "interrupts") != 0, mode == InterruptMode::msix);
    }
};

BENCH(DriverBench, TakesMsixInterrupts) { take_a_notification_and_an_event(InterruptMode::msix); }
BENCH(DriverBench, TakesIntx) { take_a_notification_and_an_event(InterruptMode::intx); }
BENCH(DriverBench, PollsInsteadOfTakingInterrupts) { take_a_notification_and_an_event(InterruptMode::polling); }

BENCH(DriverBench, AFullQueueRefusesPostsUntilAResetQpIsUsedAgain) {
    Side a(host0);
    Side b(host1);
    for (int life = 0; life < 3; ++life) {
        connect(a, b);
        for (int i = 0; i < 128; ++i) ASSERT_EQ(b.qp.post_receive({.id = 1}), Error::none);
        EXPECT_EQ(b.qp.post_receive({.id = 1}), Error::no_resources);
        a.qp.post_send({.id = 1});
        EXPECT_EQ(a.next_status(), Status::success);
        a.qp.move_to(QpState::reset);
        b.qp.move_to(QpState::reset);
        EXPECT_EQ(b.cq.wait(20us), std::nullopt) << "a reset QP leaves no completion";
    }
}

BENCH(DriverBench, ASendPastItsRegionIsDiagnosedAndFailsTheQp) {
    expect_diagnosis("lkey-range");
    Side a(host0);
    Side b(host1);
    connect(a, b);
    const HostBuffer buffer(host0.machine(), 8192);
    const MemoryRegion region(a.pd, buffer);
    const Sge too_long = region.sge(4096, 8192);
    a.qp.post_send({.sges = {&too_long, 1}});
    a.qp.post_send({.id = 1});
    EXPECT_EQ(a.next_status(), Status::local_protection_error);
    EXPECT_EQ(a.next_status(), Status::flushed);
    EXPECT_EQ(a.qp.query().state, QpState::error);
}

BENCH(DriverBench, FastRegistrationOpensPagesUntilTheyAreInvalidated) {
    Side a(host0);
    Side b(host1);
    connect(a, b);
    const HostBuffer target(host1.machine(), 2 * page_size);
    const PageTables tables(host1.machine(), std::array{target.address() + page_size, target.address()});
    const MemoryRegion fast(b.pd, MemoryRegion::Fast{4});
    const MemoryKey key{raw(fast.remote_key()) ^ 0x55};
    b.qp.post_send(
        {.opcode = Opcode::fast_register,
         .binding = {
             .key = key, .address = 0x10000, .length = 8192, .access = rights::all, .directory = tables.directory()}});
    ASSERT_EQ(b.next_status(), Status::success);

    const HostBuffer source(host0.machine(), 1);
    source.bytes()[0] = 42;
    const MemoryRegion everything(a.pd, MemoryRegion::Physical{}, 0);
    const Sge sge = everything.sge(raw(source.address()), 1);
    b.qp.post_receive({.id = 1});
    a.qp.post_send(
        {.opcode = Opcode::write, .flags = 0, .sges = {&sge, 1}, .remote_address = 0x11000, .remote_key = key});
    a.qp.post_send({.opcode = Opcode::send_with_invalidate, .invalidate_key = key});
    EXPECT_EQ(b.cq.wait(1ms).value().immediate, raw(key));
    EXPECT_EQ(target.bytes()[0], 42);
}

BENCH(DriverBench, AFunctionLevelResetInMidTrafficLeavesAWorkingAdapter) {
    Side a(host0);
    Side b(host1);
    connect(a, b);
    const HostBuffer buffer(host0.machine(), MiB);
    const MemoryRegion region(a.pd, buffer);
    const Sge all = region.sge(0, MiB);
    a.qp.post_send({.sges = {&all, 1}});
    wait_for(10us);
    a.device.restart();

    ProtectionDomain pd(a.device);
    CompletionQueue cq(a.device, 4);
    QueuePair qp(pd, cq, cq, {});
    b.qp.move_to(QpState::reset);
    wait_for(50us);
    qp.connect(b.qp.address());
    b.qp.connect(qp.address());
    qp.post_send({.opcode = Opcode::write});
    EXPECT_EQ(cq.wait(1ms).value().status, Status::success);
}

TEST(PerfOptions, TakePerftestsDefaults) {
    const PerfOptions bandwidth = PerfOptions{}.completed();
    EXPECT_THAT((std::tuple{bandwidth.sizes[0], bandwidth.iterations, bandwidth.send_depth, bandwidth.signal_interval}),
                testing::FieldsAre(65536, 5000, 128, 1));
    EXPECT_EQ(PerfOptions{.sizes = {64}}.completed().signal_interval, 100);
    EXPECT_EQ(PerfOptions{.latency = true}.completed().inline_bytes, 220);
    EXPECT_THROW(PerfOptions({.opcode = Opcode::read, .transport = QpType::ud}).completed(), std::invalid_argument);
}

} // namespace
} // namespace rnicsim::bench
