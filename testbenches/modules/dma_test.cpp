/// The DMA engine with the PCI Express link and memory behind it.
#include <support/bench.hpp>

#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/adapter/dma_engine.hpp>
#include <rnicsim/adapter/page_walker.hpp>
#include <rnicsim/host/memory.hpp>
#include <rnicsim/pcie/link.hpp>

#include <cmath>

namespace rnicsim::adapter {
namespace {

struct Client : sc_core::sc_module {
    explicit Client(const sc_core::sc_module_name& name) : sc_module(name) {}
    DmaPort port{"port"};
};

class DmaBench : public bench::Bench {
protected:
    static constexpr BusAddress ram{4 * GiB};

    explicit DmaBench(const pcie::LinkParameters& parameters = {.generation = 3, .lanes = 8},
                      const host::Memory::Parameters& host_memory = {})
        : memory("memory", host_memory), link("link", parameters), engine("engine", {}, parameters) {
        engine.attach("bench", port.socket);
        engine.attach("cache", cache.dma.socket);
        engine.upstream.bind(link.dma.in);
        link.dma.out.bind(memory.port);
    }

    /// In Gb/s, between the ends of the first and the last of many transfers.
    double throughput(bool write, std::uint32_t size) {
        constexpr int count = 500;
        std::vector<Time> ends;
        port.on_write_done = [&] { ends.push_back(now()); };
        const std::vector<std::uint8_t> data(size);
        for (int i = 0; i <= count; ++i) {
            if (write) {
                port.write(ram, data);
            } else {
                port.read(ram, size, [&](Transaction&) { ends.push_back(now()); });
            }
        }
        settle();
        return count * size * 8.0 / to_nanoseconds(ends.at(count) - ends.front());
    }

    PageWalk walk(const PageDirectory& directory) {
        PageWalk result;
        walk_pages(port, directory, nullptr, [&](PageWalk& done) { result = done; });
        settle();
        return result;
    }

    host::Memory memory;
    pcie::Link link;
    DmaEngine engine;
    Client client{"client"};
    DmaPort& port = client.port;
    ContextCache cache{"cache", {.entries = 2}};
};

TEST(PcieRate, LeavesForTlpsWhatThePublishedModelDoes) {
    const auto gigabits = [](std::uint32_t generation, std::uint32_t lanes) {
        return pcie::LinkParameters{.generation = generation, .lanes = lanes}.tlp_rate().bits_per_second / 1e9;
    };
    EXPECT_NEAR(gigabits(3, 8), 57.88, 0.01);
    EXPECT_NEAR(gigabits(3, 16), 113.70, 0.01);
    EXPECT_NEAR(gigabits(4, 16), 227.40, 0.01);
}

// The limits are those of pcie-bench's model (Neugebauer et al., SIGCOMM 2018), for Gen3 x8 with 256-byte payloads.
BENCH_AT(DmaBench, ThroughputIsWithinTwoPercentOfTheAnalyticSawTooth) {
    for (const std::uint32_t size : {64, 128, 255, 256, 257, 260, 512, 513, 768, 1024, 1025, 2048, 3000, 4096}) {
        const double packets = std::ceil(size / 256.0);
        const double write_limit = 57.88 * size / (size + 24 * packets);
        const double read_limit = 57.88 * size / (size + 20 * packets);
        EXPECT_NEAR(throughput(true, size), write_limit, 0.02 * write_limit) << size;
        EXPECT_NEAR(throughput(false, size), read_limit, 0.02 * read_limit) << size;
    }
}

class FewTagsBench : public DmaBench {
protected:
    FewTagsBench() : DmaBench({.latency = 1us, .tags = 4, .posted_data_credits = 1024}) {}
};

BENCH_AT(FewTagsBench, TagsAndCreditsBoundWhatOneRoundTripCarries) {
    EXPECT_NEAR(throughput(false, 512), 4 * 512 * 8 / 2170.0, 0.2);
    EXPECT_NEAR(throughput(true, 512), 1024 * 8 / 2090.0, 0.1);
}

BENCH(FewTagsBench, AReadDoesNotPassAWriteThatWaitsForCredits) {
    for (std::uint8_t value = 1; value <= 10; ++value) port.write(ram, std::vector<std::uint8_t>(512, value));
    int seen = 0;
    port.read(ram, 1, [&](Transaction& read) { seen = read.get_data_ptr()[0]; });
    settle();
    EXPECT_EQ(seen, 10);
}

/// A write that hits the cache is done a microsecond sooner than one that misses.
class RelaxedBench : public DmaBench {
protected:
    static constexpr std::uint64_t cached = 0x1000;

    explicit RelaxedBench(bool relaxed = true)
        : DmaBench({.relaxed_ordering = relaxed}, {.write_latency = 1us, .cache = {.size = MiB}}) {}

    /// Whether a write that hits lands before one that has been posted first, and misses.
    bool passes(WriteContent content, std::uint64_t missing) {
        const std::vector<std::uint8_t> line(64, 1);
        port.write(ram + cached, line);
        settle();
        const std::uint64_t before = port.finished_write_bytes();
        std::vector<std::uint64_t> landed;
        port.on_write_done = [&] { landed.push_back(port.finished_write_bytes() - before); };
        port.write_payload(ram + missing, std::vector<std::uint8_t>(128, 2), {}, WriteContent::payload);
        port.write_payload(ram + cached, line, {}, content);
        settle();
        port.on_write_done = nullptr;
        return landed.at(0) == line.size();
    }
};

BENCH_AT(RelaxedBench, OnlyPayloadPassesAndNeverAWriteToTheSameBytes) {
    EXPECT_TRUE(passes(WriteContent::payload, 0x2000));
    EXPECT_FALSE(passes(WriteContent::message_end, 0x3000));
    EXPECT_FALSE(passes(WriteContent::control, 0x4000));
    EXPECT_FALSE(passes(WriteContent::payload, cached - 64));
    std::array<std::uint8_t, 2> around{};
    ASSERT_TRUE(memory.read(raw(ram) + cached - 1, around));
    EXPECT_THAT(around, testing::ElementsAre(2, 1));
}

class StrictBench : public RelaxedBench {
protected:
    StrictBench() : RelaxedBench(false) {}
};

BENCH_AT(StrictBench, NothingPassesWithoutRelaxedOrdering) { EXPECT_FALSE(passes(WriteContent::payload, 0x2000)); }

BENCH(DmaBench, UsesDmiOnlyWhenLooselyTimed) {
    port.write(ram, bytes_of(5U));
    settle();
    EXPECT_EQ(memory.ram().from(0)[0], 5);
    EXPECT_EQ(bench::statistic(engine, "dmi_transfers"), loosely_timed() ? 1 : 0);
}

BENCH(DmaBench, NamesAWriteThatNoMemoryTakes) {
    expect_diagnosis("dma-unmapped");
    port.write(BusAddress{0x1000}, bytes_of(5U));
    settle();
    EXPECT_EQ(bench::statistic(engine, "faults"), 1);
}

BENCH(DmaBench, WalksBeyondTheFirstPageTableAndNamesABadEntry) {
    memory.write(raw(ram), bytes_of(std::array{ram + 0x5000, ram + 0x2000}));
    for (std::uint64_t page = 0; page < 514; ++page) {
        memory.write(raw(ram) + (page < 512 ? 0x5000 : 0x2000) + page % 512 * 8, bytes_of((page + 1) * page_size));
    }
    const PageWalk good = walk({ram, 514});
    ASSERT_EQ(good.pages.size(), 514);
    EXPECT_EQ(raw(good.pages[513]), 514 * page_size);
    EXPECT_THAT(walk({ram, 515}).fault.value().what(), testing::HasSubstr("entry 2 of the page table"));
    EXPECT_THAT(walk({BusAddress{8}, 1}).fault.value().what(), testing::HasSubstr("directory at 0x8 cannot be read"));
}

BENCH_AT(DmaBench, ACacheMissCostsARead) {
    EXPECT_FALSE(cache.holds(1));
    Time filled{};
    cache.fill([&] { filled = now(); });
    settle();
    EXPECT_GT(filled, 2 * pcie::LinkParameters{}.latency);
    EXPECT_TRUE(cache.holds(1));
    EXPECT_FALSE(cache.holds(2));
    EXPECT_FALSE(cache.holds(3));
    EXPECT_FALSE(cache.holds(1)) << "evicted";
}

} // namespace
} // namespace rnicsim::adapter
