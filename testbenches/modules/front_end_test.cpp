/// The register block and the doorbell decoder, each alone.
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/adapter/doorbell_decoder.hpp>
#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/interfaces/mailbox/register_file.hpp>

namespace rnicsim::adapter {
namespace {

using interfaces::RegisterFile;

class RegisterBench : public bench::Bench,
                      public interfaces::OperationIf,
                      public pcie::FunctionIf,
                      public pcie::MsixIf {
protected:
    explicit RegisterBench(RegisterFile::Parameters parameters = {.version = 20, .mac = {1, 2, 3, 4, 5, 6}})
        : block("block", std::move(parameters)) {
        driver.socket.bind(block.registers);
        block.dma.socket.bind(memory.socket);
        block.operations.bind(*this);
        block.function.bind(*this);
        block.msix.bind(*this);
    }

    bool msix_enabled() const override { return msix; }
    void set_legacy_interrupt(bool pending) override { intx = pending; }
    void remove() override {}
    void raise(pcie::Vector vector) override { messages.push_back(InterruptCause{raw(vector)}); }
    void set_mac(const MacAddress& mac) override { changed_mac = mac; }

    // Every operation takes 5 us and ends with `outcome`.
    void load_shared_region(BusAddress address, Done done) override {
        region = address;
        run_command(std::move(done));
    }
    void control(DeviceControl, Done done) override { run_command(std::move(done)); }
    void run_command(Done done) override { finishing.push(now() + 5us, std::move(done)); }

    TimedQueue<Done> finishing{[this](Done& done) { done(outcome); }};
    RegisterFile block;
    bench::Initiator driver{"driver"};
    bench::Target memory{"memory"};
    BusAddress region{};
    MacAddress changed_mac{};
    Error outcome = Error::none;
    std::vector<InterruptCause> messages;
    bool msix = true;
    bool intx = false;
};

BENCH(RegisterBench, ShowsTheVersionAndTheMac) {
    EXPECT_EQ(driver.read32(0x00), 20);
    EXPECT_EQ(driver.read32(0x20), 0x04030201);
    driver.write32(0x24, 0x0807);
    settle();
    EXPECT_THAT(changed_mac, testing::ElementsAre(1, 2, 3, 4, 7, 8));
}

BENCH(RegisterBench, WritesAreAnsweredAtOnceAndServedInOrder) {
    driver.write32(0x04, 0x1000);
    EXPECT_EQ(driver.write32(0x08, 2).at, 0ns);
    EXPECT_EQ(driver.write32(0x1c, 6).at, 0ns);
    const bench::Access mask = driver.read(0x1c, 4);
    EXPECT_EQ(mask.at, 5us);
    EXPECT_EQ(mask.as<std::uint32_t>(), 6);
    EXPECT_EQ(raw(region), 0x2'0000'1000);
}

struct HypervisorBench : RegisterBench {
    HypervisorBench() : RegisterBench({.posted_writes = false}) {}
};

BENCH(HypervisorBench, TheWriteToDsrhighEndsOnlyWhenTheRegionIsLoaded) { EXPECT_EQ(driver.write32(0x08, 2).at, 5us); }

struct SlowRegisterBench : RegisterBench {
    SlowRegisterBench() : RegisterBench({.pace = {.item_time = 10ns, .latency = 100ns}}) {}
};

BENCH_AT(SlowRegisterBench, AReadQueuesBehindPostedWritesAndThenTakesItsLatency) {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(driver.write32(0x1c, i).at, 0ns);
    EXPECT_EQ(driver.read(0x1c, 4).at, 4 * 10ns + 100ns);
}

struct ExtraRegisterBench : RegisterBench {
    ExtraRegisterBench()
        : RegisterBench({.extras = {{"TWICE", 0x100, Access::read_write, [this] { return 2 * kept; },
                                     [this](std::uint32_t value) { kept = value; }},
                                    {"SEVEN", 0x104, Access::read_only, [] { return 7U; }}}}) {}
    std::uint32_t kept = 0;
};

BENCH(ExtraRegisterBench, AreDecodedLikeTheOthers) {
    driver.write32(0x100, 21);
    EXPECT_EQ(driver.read32(0x100), 42);
    expect_diagnosis("register-direction");
    driver.write32(0x104, 1);
    EXPECT_EQ(driver.read32(0x104), 7);
}

TEST(ExtraRegister, IsRefusedIfItCouldNotBeReached) {
    const auto refusal = [](const interfaces::ExtraRegister& extra) {
        return bench::error_of(
            [&] { const RegisterFile block(sc_core::sc_gen_unique_name("block"), {.extras = {extra}}); });
    };
    const auto zero = [] { return 0U; };
    EXPECT_THAT(refusal({"A", 0x14, Access::read_only, zero}), testing::HasSubstr("offset of another"));
    EXPECT_THAT(refusal({"ERR", 0x40, Access::read_only, zero}), testing::HasSubstr("name of another"));
    EXPECT_THAT(refusal({"B", 0x1000, Access::read_only, zero}), testing::HasSubstr("within its BAR"));
    EXPECT_THAT(refusal({"C", 0x40, Access::read_write, zero}), testing::HasSubstr("needs a function"));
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
    settle();
    EXPECT_THAT(messages, testing::ElementsAre(InterruptCause::completion));
}

BENCH(RegisterBench, WithoutMsixIntxFollowsEarlierDmaAndReadingIcrClearsIt) {
    msix = false;
    memory.latency = 3us;
    driver.write32(0x1c, 0);
    settle();
    block.interrupt(InterruptCause::command);
    wait_for(1us);
    EXPECT_FALSE(intx);
    settle();
    EXPECT_TRUE(intx);
    EXPECT_EQ(driver.read32(0x18), 1);
    EXPECT_FALSE(intx);
}

BENCH_AT(RegisterBench, ReadingIcrLeavesACauseWhoseWritesAreStillOnTheirWay) {
    msix = false;
    memory.latency = 3us;
    driver.write32(0x1c, 0);
    block.interrupt(InterruptCause::completion);
    wait_for(2us);
    block.interrupt(InterruptCause::completion);
    wait_for(2us);
    EXPECT_EQ(driver.read32(0x18), 4);
    EXPECT_FALSE(intx);
    settle();
    EXPECT_TRUE(intx);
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

class DoorbellBench : public bench::Bench, public DoorbellIf {
protected:
    using Kind = Doorbell::Kind;
    DoorbellBench() {
        driver.socket.bind(decoder.pages);
        decoder.work_queues.bind(*this);
        decoder.completions.bind(*this);
        decoder.assign_pages(ContextHandle{1}, 1, 1);
        decoder.assign_pages(ContextHandle{2}, 2, 1);
    }

    // Only handle 5 exists, and it is context 1's.
    std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const override {
        return doorbell.handle == 5 ? std::optional(ContextHandle{1}) : std::nullopt;
    }
    void ring(const Doorbell& doorbell) override { rung.push_back(doorbell.kind); }

    std::shared_ptr<QueueFormats> formats = interfaces::make_interface({}).formats;
    DoorbellDecoder decoder{"decoder", {}, *formats};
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
