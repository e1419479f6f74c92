#include <rnicsim/support/random.hpp>
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/host/host.hpp>

namespace rnicsim::host {
namespace {

class MemoryBench : public bench::Bench {
protected:
    static constexpr std::uint64_t base = 0x7000'0000'0000'0000;
    MemoryBench() { device.socket.bind(memory.port); }

    Memory memory{"memory",
                  {.base = base, .read_latency = 100ns, .write_latency = 40ns, .bandwidth = gigabits_per_second(8)}};
    bench::Initiator device{"device"};
};

BENCH(MemoryBench, IsSparseAndSixtyFourBitsWide) {
    device.write32(base + 15 * GiB, 7);
    EXPECT_EQ(device.read32(base + 15 * GiB), 7);
    EXPECT_EQ(device.read32(base + 3 * GiB), 0);
    EXPECT_FALSE(device.read(base - 2, 4).ok());
    EXPECT_FALSE(device.read(base + 16 * GiB - 2, 4).ok());
}

BENCH(MemoryBench, AReadTakesItsTransferAndTheLatency) { EXPECT_EQ(device.read(base, 1000).at, 1100ns); }

BENCH_AT(MemoryBench, AccessesShareTheBandwidthAndAWriteIsInvisibleUntilItEnds) {
    const std::vector<std::uint8_t> ones(1000, 1);
    device.post_write(base, ones);
    device.post_write(base + 1000, ones);
    wait_for(2000ns);
    EXPECT_EQ(memory.ram().from(999)[0], 1);
    EXPECT_EQ(memory.ram().from(1000)[0], 0);
    device.wait_for_responses();
    EXPECT_THAT(bench::times_of(device.responses), testing::ElementsAre(1040ns, 2040ns));
}

BENCH(MemoryBench, WatchedPagesReportWritesAndGetNoDmi) {
    int reports = 0;
    memory.on_watched_write = [&](Time) { ++reports; };
    memory.watch(base + 4096, 1);
    device.write32(base, 1);
    device.write32(base + 8188, 1);
    EXPECT_EQ(reports, 1);

    Payload probe;
    tlm::tlm_dmi dmi;
    probe.set_write();
    probe.set_address(base);
    ASSERT_TRUE(device.socket.get_dmi(probe, dmi));
    EXPECT_EQ(dmi.get_end_address(), base + 4095);
    probe.set_address(base + 4096);
    EXPECT_FALSE(device.socket.get_dmi(probe, dmi));
}

BENCH(MemoryBench, AWriteWithEveryByteDisabledMovesNothingButMustBeMapped) {
    std::array<std::uint8_t, 8> bytes{5};
    const auto write_no_bytes = [&](std::uint64_t address) {
        Transaction& write = Transaction::make(tlm::TLM_WRITE_COMMAND, address, bytes);
        write.disable_bytes();
        sc_core::sc_time delay;
        device.socket->b_transport(write, delay);
        const bool done = write.is_response_ok();
        write.release();
        return done;
    };
    EXPECT_TRUE(write_no_bytes(base));
    EXPECT_EQ(memory.ram().from(0)[0], 0);
    EXPECT_FALSE(write_no_bytes(base + 16 * GiB - 4));
}

BENCH(MemoryBench, MappedRegionsMayNotOverlap) {
    std::array<std::uint8_t, 8> bytes{5};
    EXPECT_FALSE(memory.map(base - 4, bytes));
    ASSERT_TRUE(memory.map(0x1000, bytes));
    EXPECT_EQ(device.read32(0x1000), 5);
    memory.unmap(0x1000);
    EXPECT_FALSE(device.read(0x1000, 4).ok());
}

TEST(Ram, GivesFreedPagesOutAgainJoinedAndZeroed) {
    Ram ram(4 * 4096, false);
    EXPECT_EQ(ram.allocate(1), 0);
    EXPECT_EQ(ram.allocate(4097), 4096);
    EXPECT_EQ(ram.allocate(8192), std::nullopt);
    ram.from(5000)[0] = 1;
    ram.free(0, 1);
    ram.free(4096, 4097);
    EXPECT_EQ(ram.allocate(4 * 4096), 0);
    EXPECT_EQ(ram.from(5000)[0], 0);
}

TEST(Ram, KeepsEveryAllocationWholeWhileItsBlocksChange) {
    for (const bool shareable : {false, true}) {
        Ram ram(16 * GiB, shareable);
        Random random(1, "sizes");
        std::map<std::uint64_t, Bytes> held;
        for (int step = 0; step < 400; ++step) {
            const std::uint64_t size = 1 + random.below(4 * KiB << random.below(9));
            const std::uint64_t offset = ram.allocate(size).value_or(0);
            ASSERT_GE(ram.from(offset).size(), size);
            const Bytes bytes = held[offset] = ram.from(offset).first(size);
            EXPECT_EQ(bytes.front() | bytes.back(), 0);
            bytes.front() = bytes.back() = 1;
            if (!random.chance(0.6)) continue;
            const auto victim = std::next(held.begin(), static_cast<std::ptrdiff_t>(random.below(held.size())));
            ram.free(victim->first, victim->second.size());
            held.erase(victim);
        }
        std::uint64_t reserved = 0;
        for (const auto& [offset, bytes] : ram.blocks()) reserved += bytes.size();
        EXPECT_LT(reserved, 64 * MiB);
        for (const auto& [offset, bytes] : held) {
            EXPECT_EQ(ram.from(offset).data(), bytes.data());
            EXPECT_EQ(bytes.front() & bytes.back(), 1);
        }
    }
}

/// The CPU, root complex, IOMMU and memory, with a plain device in the slot.
class HostBench : public bench::Bench {
protected:
    HostBench() {
        host.root_complex.config.bind(config.socket);
        host.root_complex.mmio.bind(registers.socket);
        device.socket.bind(host.root_complex.dma);
    }

    Host host{"host",
              {.iommu = {.enabled = true, .cache_entries = 2}, .memory = {.bandwidth = gigabits_per_second(8)}}};
    const Host::Parameters defaults;
    bench::Target config{"config"};
    bench::Target registers{"registers"};
    bench::Initiator device{"device"};
};

BENCH(HostBench, OnlyTheDevicesSlotAnswersConfigurationReads) {
    config.poke(8, bytes_of(0x1234U));
    EXPECT_EQ(host.cpu.read_config(pcie::device_config_base + 8, 4), 0x1234);
    EXPECT_EQ(host.cpu.read_config(8, 4), 0xffffffff);
}

BENCH(HostBench, AStoreIsPostedAndALoadWaits) {
    registers.latency = 1us;
    host.cpu.write_mmio(0xc000'0000, bytes_of(7U));
    EXPECT_EQ(host.cpu.time(), defaults.cpu.mmio_write);
    std::uint32_t value = 0;
    host.cpu.read_mmio(0xc000'0000, writable_bytes_of(value));
    EXPECT_EQ(value, 7);
    EXPECT_EQ(host.cpu.time(), defaults.cpu.mmio_write + 1us + 2 * defaults.root_complex.mmio_latency);
}

BENCH(HostBench, WriteCombiningSendsWholeCacheLines) {
    host.cpu.write_combined(0xc000'0800, std::array<std::uint8_t, 128>{});
    settle();
    ASSERT_EQ(registers.requests.size(), 2);
    EXPECT_EQ(registers.requests[1].data.size(), 64);
}

BENCH_AT(HostBench, AnInterruptDoesNotOvertakeTheDataBeforeIt) {
    std::optional<std::uint8_t> last_byte_seen;
    host.cpu.on_interrupt([&](const Cpu::Interrupt&) { last_byte_seen = host.memory.ram().from(19999)[0]; });
    device.post_write(4 * GiB, std::vector<std::uint8_t>(20000, 9)); // takes 20 us
    device.post_write(pcie::interrupt_window, bytes_of(1U));
    settle();
    EXPECT_EQ(last_byte_seen, 9);
}

BENCH(HostBench, AnIdleCpuWakesWhenWatchedMemoryChanges) {
    host.memory.watch(4 * GiB, 4);
    device.post_write(4 * GiB, bytes_of(1U), 50us);
    host.cpu.idle(1ms);
    device.wait_for_responses();
    EXPECT_EQ(host.cpu.time(), device.responses[0].at);
}

BENCH(HostBench, APageOutsideTheIommusCacheCostsAWalk) {
    const auto read_time = [&](std::uint64_t page) {
        const Time start = now();
        return device.read(4 * GiB + page * 4096, 4).at - start;
    };
    const Duration miss = read_time(0);
    EXPECT_EQ(miss - read_time(0), defaults.iommu.walk_latency);
    read_time(1);
    read_time(2);
    EXPECT_EQ(read_time(0), miss);
}

} // namespace
} // namespace rnicsim::host
