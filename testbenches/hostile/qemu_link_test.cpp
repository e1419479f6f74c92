/// The link to QEMU, with a QEMU that misbehaves.
#include <fuzz/qemu_guest.hpp>
#include <support/bench.hpp>

#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim::bench {
namespace {

using fuzz::QemuGuest;
using testing::HasSubstr;

class QemuLink : public Bench {
protected:
    QemuLink() {
        proxy.on_release = [this] { released = true; };
    }

    void expect_hang_up(const std::string& cause) {
        for (int round = 0; round < 1000 && !released; ++round) wait_for(50us);
        EXPECT_TRUE(released);
        EXPECT_THAT(proxy.error(), HasSubstr(cause));
    }

    const std::vector<std::uint8_t> read_vendor = QemuGuest::message(QemuGuest::config_read, {0, 2});
    Node node{"host0", {.interface = {.bar64 = true}, .adapter = {.faults = {.removal_at = 40ms}}}, address_of_host(0)};
    bridges::EventLoop event_loop{"outside"};
    QemuGuest guest{node.machine(), event_loop};
    qemu::PciProxy proxy{"proxy", event_loop, node.host, guest.plug_in(), QemuGuest::socket_pair().first};
    bool released = false;
};

BENCH(QemuLink, TheSimulationGoesOnWhileAMessageIsIncomplete) {
    for (const std::uint8_t byte : read_vendor) {
        guest.send(bytes_of(byte));
        wait_for(20us);
    }
    EXPECT_EQ(guest.answer(), pvrdma::vendor_id);
}

BENCH(QemuLink, AStoreIsAnsweredOnlyAfterTheFence) {
    expect_diagnosis("mmio-unmapped");
    std::function<void()> release;
    proxy.fence = [&](Time /*at*/, std::function<void()> done) { release = std::move(done); };
    guest.send(QemuGuest::message(QemuGuest::bar_write, {0, 0, 4}));
    guest.send(read_vendor);
    wait_for(50us);
    EXPECT_FALSE(guest.has_answer());
    ASSERT_TRUE(release);
    release();
    EXPECT_EQ(guest.answer(), 0);
    EXPECT_EQ(guest.answer(), pvrdma::vendor_id);
}

BENCH(QemuLink, AResetOfTheMachineAlsoClearsWhatAFunctionLevelResetKeeps) {
    // Device Control, Link Control and Link Control 2.
    for (const std::uint32_t offset : {0x58, 0x60, 0x80}) {
        const std::uint32_t address = pcie::device_config_base + offset;
        const std::uint32_t at_power_on = guest.read_config(address, 2);
        guest.write_config(address, 2, 1);
        EXPECT_NE(guest.read_config(address, 2), at_power_on);
        guest.send(QemuGuest::message(QemuGuest::reset));
        EXPECT_EQ(guest.answer(), 0);
        EXPECT_EQ(guest.read_config(address, 2), at_power_on);
    }
}

BENCH(QemuLink, ABarAbove4GiBEndsTheLinkOnceItIsDecoded) {
    guest.write_config(pcie::device_config_base + 0x1c, 4, 8);
    EXPECT_EQ(proxy.error(), "");
    guest.write_config(pcie::device_config_base + 0x04, 2, 2);
    expect_hang_up("BAR 2 at 0x800000000");
}

BENCH(QemuLink, AnUnknownMessageEndsTheLink) {
    guest.send(QemuGuest::message(QemuGuest::Code{99}));
    expect_hang_up("unknown message: code 99");
}

BENCH(QemuLink, MemoryPastTheEndOfItsFileIsRefused) {
    guest.send(QemuGuest::memory_map(QemuGuest::memory_size + page_size), true);
    expect_hang_up("cannot map 2101248 bytes");
}

BENCH(QemuLink, AnswersThatAreNeverReadEndTheLink) {
    for (int i = 0; i < 10000 && proxy.error().empty(); ++i) {
        guest.send(read_vendor);
        wait_for(2us);
    }
    expect_hang_up("does not read its answers");
}

BENCH(QemuLink, AFloodOfMessagesEndsTheLink) {
    std::vector<std::uint8_t> flood;
    const auto unanswered = QemuGuest::message(QemuGuest::interrupts);
    for (int i = 0; i < 5000; ++i) flood.insert(flood.end(), unanswered.begin(), unanswered.end());
    guest.send(flood);
    expect_hang_up("without waiting");
}

BENCH(QemuLink, AnAdapterThatHasBeenRemovedIsStillReleased) {
    event_loop.hurry_to(Time{41ms});
    wait_for(41ms);
    EXPECT_EQ(guest.read_config(pcie::device_config_base, 2), 0xffff);
    guest.unplug();
    expect_hang_up("");
}

} // namespace
} // namespace rnicsim::bench
