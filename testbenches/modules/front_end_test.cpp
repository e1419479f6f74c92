/// The register block and the doorbell decoder, each alone.
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/adapter/doorbell_decoder.hpp>
#include <rnicsim/adapter/register_block.hpp>
#include <rnicsim/interfaces/catalogue.hpp>

namespace rnicsim::adapter {
namespace {

class RegisterBench : public bench::Bench, private RegisterTarget {
protected:
    RegisterBench() {
        driver.socket.bind(block.registers);
        block.dma.socket.bind(memory.socket);
        block.send_message = [this](InterruptCause cause) {
            if (msix) messages.push_back(cause);
            return msix;
        };
        block.set_legacy_interrupt = [this](bool pending) { intx = pending; };
    }

    // Every operation takes 5 us and ends with `outcome`.
    void load_shared_region(BusAddress address, Done done) override {
        region = address;
        run_command(std::move(done));
    }
    void control(DeviceControl, Done done) override { run_command(std::move(done)); }
    void run_command(Done done) override { finishing.push(now() + 5us, std::move(done)); }

    TimedQueue<Done> finishing{[this](Done& done) { done(outcome); }};
    RegisterBlock block{"block", 20, {1, 2, 3, 4, 5, 6}, *this};
    bench::Initiator driver{"driver"};
    bench::Target memory{"memory"};
    BusAddress region{};
    Error outcome = Error::none;
    std::vector<InterruptCause> messages;
    bool msix = true;
    bool intx = false;
};

BENCH(RegisterBench, ShowsTheVersionAndTheMac) {
    EXPECT_EQ(driver.read32(0x00), 20);
    EXPECT_EQ(driver.read32(0x20), 0x04030201);
    MacAddress changed{};
    block.on_mac_change = [&](const MacAddress& mac) { changed = mac; };
    driver.write32(0x24, 0x0807);
    EXPECT_THAT(changed, testing::ElementsAre(1, 2, 3, 4, 7, 8));
}

BENCH(RegisterBench, TheWriteToDsrhighEndsOnlyWhenTheRegionIsLoaded) {
    driver.write32(0x04, 0x1000);
    EXPECT_EQ(driver.write32(0x08, 2).at, 5us);
    EXPECT_EQ(raw(region), 0x2'0000'1000);
}

BENCH(RegisterBench, ReadingErrWaitsForTheCommand) {
    outcome = Error::busy;
    EXPECT_EQ(driver.write32(0x10, 0).at, 0ns);
    const bench::Access error = driver.read(0x14, 4);
    EXPECT_EQ(error.at, 5us);
    EXPECT_EQ(error.as<Error>(), Error::busy);
}

BENCH(RegisterBench, ImrHoldsAnInterruptUntilItIsOpened) {
    block.interrupt(InterruptCause::completion);
    EXPECT_THAT(messages, testing::IsEmpty());
    driver.write32(0x1c, 0);
    EXPECT_THAT(messages, testing::ElementsAre(InterruptCause::completion));
}

BENCH(RegisterBench, WithoutMsixIntxFollowsEarlierDmaAndReadingIcrClearsIt) {
    msix = false;
    memory.latency = 3us;
    driver.write32(0x1c, 0);
    block.interrupt(InterruptCause::command);
    wait_for(1us);
    EXPECT_FALSE(intx);
    settle();
    EXPECT_TRUE(intx);
    EXPECT_EQ(driver.read32(0x18), 1);
    EXPECT_FALSE(intx);
}

BENCH(RegisterBench, NamesEachKindOfMisuse) {
    for (const char* rule : {"register-unknown", "register-width", "register-direction", "register-value"}) {
        expect_diagnosis(rule);
    }
    driver.read32(0x28);
    driver.read(0x00, 2);
    driver.write32(0x00, 1);
    driver.write32(0x10, 1);
    EXPECT_EQ(driver.read32(0x14), raw(Error::invalid));
}

class DoorbellBench : public bench::Bench, private DoorbellTarget {
protected:
    using Kind = Doorbell::Kind;
    DoorbellBench() {
        driver.socket.bind(decoder.pages);
        decoder.assign_pages(ContextHandle{1}, 1, 1);
        decoder.assign_pages(ContextHandle{2}, 2, 1);
    }

    // Only handle 5 exists, and it is context 1's.
    std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const override {
        return doorbell.handle == 5 ? std::optional(ContextHandle{1}) : std::nullopt;
    }
    void ring(const Doorbell& doorbell) override { rung.push_back(doorbell.kind); }

    std::unique_ptr<HostInterface> interface = interfaces::make_interface({});
    DoorbellDecoder decoder{"decoder", {}, *interface, *this};
    bench::Initiator driver{"driver"};
    std::vector<Kind> rung;
};

BENCH(DoorbellBench, DecodesEveryKind) {
    for (const auto& [offset, bit] : {std::pair{0, 30}, {0, 31}, {4, 29}, {4, 30}, {4, 31}, {8, 30}}) {
        driver.write32(page_size + offset, 1U << bit | 5);
    }
    settle();
    EXPECT_THAT(rung, testing::ElementsAre(Kind::send, Kind::receive, Kind::arm_solicited, Kind::arm, Kind::poll,
                                           Kind::shared_receive));
}

BENCH(DoorbellBench, OnlyItsOwnPageAndTheKernelsReachAQueue) {
    for (const char* rule : {"doorbell-wrong-context", "doorbell-page-unowned"}) expect_diagnosis(rule);
    for (std::uint64_t page = 0; page < 4; ++page) driver.write32(page * page_size, 1U << 30 | 5);
    settle();
    EXPECT_EQ(rung.size(), 2);
}

BENCH(DoorbellBench, IgnoresAndNamesNonsense) {
    for (const char* rule : {"doorbell-unknown-queue", "doorbell-format"}) expect_diagnosis(rule);
    driver.write32(0, 1U << 30 | 6);
    driver.write32(0, 5);
    driver.write32(12, 1U << 30 | 5);
    settle();
    EXPECT_THAT(rung, testing::IsEmpty());
    EXPECT_EQ(bench::statistic(decoder, "ignored"), 3);
}

} // namespace
} // namespace rnicsim::adapter
