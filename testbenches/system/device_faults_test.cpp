#include "pair.hpp"

namespace rnicsim::bench {
namespace {

using namespace driver;

template <auto fault, auto value>
class WithFault : public Pair {
protected:
    WithFault() : Pair(parameters()) {}

private:
    static NodeParameters parameters() {
        NodeParameters result;
        using Field = std::remove_reference_t<decltype(result.adapter.faults.*fault)>;
        result.adapter.faults.*fault = Field{value};
        return result;
    }
};

constexpr std::int64_t after_one_millisecond = Duration{1ms}.count();
// Bring-up without an IPv4 address takes one command, which has no interrupt.
using FailedCommand = WithFault<&adapter::DeviceFaults::failed_command, 2U>;
using LateCommand = WithFault<&adapter::DeviceFaults::late_command, 2U>;
using LostInterrupt = WithFault<&adapter::DeviceFaults::lost_interrupt, 1U>;
using AbortedRead = WithFault<&adapter::DeviceFaults::aborted_read, 1U>;
using SpuriousInterrupt = WithFault<&adapter::DeviceFaults::spurious_interrupt_at, after_one_millisecond>;
using FatalError = WithFault<&adapter::DeviceFaults::fatal_error_at, after_one_millisecond>;
using Removal = WithFault<&adapter::DeviceFaults::removal_at, after_one_millisecond>;

/// The errors of two commands in a row.
std::array<Error, 2> two_queries(Node& node) {
    Device device(node.machine(), {});
    return {device.execute(command::QueryPort{}).error, device.execute(command::QueryPort{}).error};
}

BENCH(FailedCommand, IsRefusedOnce) { EXPECT_THAT(two_queries(host0), testing::ElementsAre(Error::io, Error::none)); }

TEST_BOTH_TIMINGS(LateCommand, TimesOutAndItsInterruptStillComes) {
    time_limit = 20s;
    run([this] {
        Device device(host0.machine(), {});
        EXPECT_EQ(device.execute(command::QueryPort{}).error, Error::timed_out);
        EXPECT_EQ(statistic(host0.host.cpu, "interrupts"), 0);
        wait_for(6s);
        EXPECT_EQ(statistic(host0.host.cpu, "interrupts"), 1);
    });
}

TEST_BOTH_TIMINGS(LostInterrupt, TimesOneCommandOut) {
    time_limit = 20s;
    run([this] { EXPECT_THAT(two_queries(host0), testing::ElementsAre(Error::timed_out, Error::none)); });
}

BENCH(AbortedRead, FailsWhatNeededIt) {
    expect_diagnosis("dma-unmapped");
    EXPECT_THAT(error_of([this] { const Device device(host0.machine(), {}); }), testing::HasSubstr("EFAULT"));
}

BENCH(SpuriousInterrupt, FiresEveryVectorWithNothingBehindIt) {
    Device device(host0.machine(), {});
    EXPECT_EQ(device.wait_for_event(2ms), std::nullopt);
    EXPECT_EQ(statistic(host0.host.cpu, "interrupts"), 3);
}

BENCH(FatalError, RaisesItsEventAndFlushesEveryQp) {
    Side side(host0);
    side.qp.initialize();
    side.qp.post_receive({.id = 1});
    EXPECT_EQ(side.device.wait_for_event(2ms).value().type, EventType::device_fatal);
    EXPECT_EQ(side.next_status(), Status::flushed);
}

BENCH(Removal, LeavesAllOnesAndADriverThatCanStillUnwind) {
    Side side(host0);
    wait_for(1ms);
    EXPECT_EQ(host0.machine().read_config(pcie::device_config_base, 4), 0xffffffff);
    EXPECT_EQ(side.device.execute(command::QueryPort{}).error, Error::io);
}

} // namespace
} // namespace rnicsim::bench
