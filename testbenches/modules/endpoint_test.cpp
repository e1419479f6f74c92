#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/pcie/endpoint.hpp>

namespace rnicsim::pcie {
namespace {

constexpr std::size_t express = 0x50; ///< where its capability lies

class EndpointBench : public bench::Bench, public FunctionListenerIf {
protected:
    static constexpr std::uint64_t bar1_base = 0xc000'4000;
    static constexpr std::uint16_t memory_enable = 2;
    static constexpr std::uint16_t bus_master = 4;

    explicit EndpointBench(const interfaces::Parameters& interface = {})
        : endpoint("endpoint", interfaces::make_interface(interface).identity({.max_contexts = 1}), {}) {
        config.socket.bind(endpoint.config);
        mmio.socket.bind(endpoint.mmio);
        engine.socket.bind(endpoint.device_dma);
        endpoint.bars[1].bind(registers.socket);
        endpoint.dma.bind(memory.socket);
        endpoint.listeners.bind(*this);
    }

    void reset_function() override { ++resets; }
    void set_command(std::uint16_t bits) { config.write(0x04, bytes_of(bits)); }
    std::uint32_t capability(std::uint8_t id) {
        std::uint32_t offset = config.read32(0x34) & 0xff;
        while (offset != 0 && (config.read32(offset) & 0xff) != id) offset = config.read32(offset) >> 8 & 0xff;
        return offset;
    }
    bool intx() {
        wait_for(1ns);
        return endpoint.intx->read();
    }

    Endpoint endpoint;
    bench::Initiator config{"config"};
    bench::Initiator mmio{"mmio"};
    bench::Initiator engine{"engine"};
    bench::Target registers{"registers"};
    bench::Target memory{"memory"};
    int resets = 0;
};

BENCH(EndpointBench, IsVmwaresRdmaControllerWithThreeCapabilities) {
    config.write32(0, 0);
    EXPECT_EQ(config.read32(0), 0x082015ad);
    EXPECT_EQ(config.read32(8) >> 8, 0x028000);
    for (const std::uint8_t id : {0x01, 0x10, 0x11}) EXPECT_NE(capability(id), 0) << int{id};
    EXPECT_EQ(config.read32(capability(0x11)) >> 16 & 0x7ff, 2) << "three vectors";
}

BENCH(EndpointBench, BarsTellTheirSizes) {
    std::vector<std::uint32_t> sizes;
    for (std::uint32_t offset = 0x10; offset < 0x28; offset += 4) {
        config.write32(offset, ~0U);
        sizes.push_back(~config.read32(offset) + 1);
    }
    EXPECT_THAT(sizes, testing::ElementsAre(0x4000, 0x1000, 0x1000, 0, 0, 0));
}

BENCH(EndpointBench, DecodesMemoryOnlyWhenEnabledAndPowered) {
    config.write32(0x14, bar1_base);
    expect_diagnosis("mmio-disabled");
    EXPECT_FALSE(mmio.write32(bar1_base + 8, 1).ok());

    set_command(memory_enable);
    EXPECT_TRUE(mmio.write32(bar1_base + 8, 1).ok());
    expect_diagnosis("mmio-unmapped");
    EXPECT_FALSE(mmio.read(bar1_base + 0xffe, 4).ok());

    config.write32(capability(0x01) + 4, 3);
    expect_diagnosis("mmio-powered-down");
    EXPECT_FALSE(mmio.write32(bar1_base, 1).ok());
    ASSERT_EQ(registers.requests.size(), 1);
    EXPECT_EQ(registers.requests[0].address, 8);
}

BENCH(EndpointBench, PassesDmaOnlyAsBusMaster) {
    expect_diagnosis("dma-bus-master-off");
    EXPECT_FALSE(engine.write32(0x1000, 1).ok());
    EXPECT_THAT(memory.requests, testing::IsEmpty());
    set_command(bus_master);
    EXPECT_TRUE(engine.write32(0x1000, 1).ok());
    EXPECT_EQ(memory.requests.size(), 1);
}

BENCH(EndpointBench, IntxFollowsItsCauseUnlessDisabledOrReplacedByMsix) {
    endpoint.set_legacy_interrupt(true);
    EXPECT_TRUE(intx());
    set_command(1U << 10);
    EXPECT_FALSE(intx());
    EXPECT_NE(config.read32(0x04) >> 16 & 8, 0) << "the status bit ignores the disable bit";
    set_command(0);
    EXPECT_TRUE(intx());
    config.write32(capability(0x11), 1U << 31);
    EXPECT_FALSE(intx());
}

BENCH(EndpointBench, FunctionLevelResetClearsTheHeader) {
    config.write32(0x14, bar1_base);
    set_command(memory_enable | bus_master);
    config.write32(capability(0x10) + 8, 1U << 15);
    EXPECT_EQ(resets, 1);
    EXPECT_EQ(config.read32(0x14), 0);
    EXPECT_EQ(config.read32(0x04) & 0xffff, 0);
}

BENCH(EndpointBench, FunctionLevelResetKeepsWhatBelongsToTheLink) {
    ASSERT_EQ(capability(0x10), express);
    config.write32(express + 0x10, 0x00cb);
    config.write32(express + 0x30, 2);
    config.write32(capability(0x11), 1U << 31);
    // The reset, with a Max_Read_Request_Size of 4096, a Max_Payload_Size of 128, and error reporting.
    config.write32(express + 8, 0xd00f);
    EXPECT_EQ(config.read32(express + 8), 0x2100) << "only Max_Payload_Size stays";
    EXPECT_EQ(config.read32(express + 0x10) & 0xffff, 0x00cb);
    EXPECT_EQ(config.read32(express + 0x30), 2);
    EXPECT_FALSE(endpoint.msix_enabled());
}

class Bar64Bench : public EndpointBench {
protected:
    Bar64Bench() : EndpointBench({.name = "native", .bar64 = true}) {}
};

BENCH(Bar64Bench, EachBarTakesTwoRegisters) {
    std::vector<std::uint32_t> answers;
    for (std::uint32_t offset = 0x10; offset < 0x28; offset += 4) {
        config.write32(offset, ~0U);
        answers.push_back(config.read32(offset));
    }
    EXPECT_THAT(answers, testing::ElementsAre(0xffff'c00c, ~0U, 0xffff'f00c, ~0U, 0xffff'f00c, ~0U));
}

BENCH(Bar64Bench, DecodesBothHalvesOfTheAddress) {
    config.write32(0x1c, 0x12);
    set_command(memory_enable);
    EXPECT_TRUE(mmio.write32(0x12'0000'0008, 1).ok());
    for (const std::uint64_t address : {0x8ULL, 0x13'0000'0008ULL}) {
        expect_diagnosis("mmio-unmapped");
        EXPECT_FALSE(mmio.write32(address, 1).ok());
    }
    ASSERT_EQ(registers.requests.size(), 1);
    EXPECT_EQ(registers.requests[0].address, 8);

    config.write32(capability(0x10) + 8, 1U << 15);
    EXPECT_EQ(config.read32(0x18), 0xc);
    EXPECT_EQ(config.read32(0x1c), 0);
}

std::uint16_t word_of(const ConfigSpace& space, std::size_t offset) {
    std::uint16_t value = 0;
    space.read(offset, writable_bytes_of(value));
    return value;
}

TEST(ConfigurationSpace, AConventionalResetKeepsNothing) {
    ConfigSpace space({}, {});
    for (const std::size_t offset : {0x08, 0x10, 0x30}) {
        const std::uint16_t at_power_on = word_of(space, express + offset);
        space.write(express + offset, bytes_of(std::uint16_t{0x0041}));
        space.reset_function();
        EXPECT_NE(word_of(space, express + offset), at_power_on);
        space.reset();
        EXPECT_EQ(word_of(space, express + offset), at_power_on);
    }
}

TEST(ConfigurationSpace, OnlyTheSixthGenerationHasFlitMode) {
    const auto link_registers = [](std::uint32_t generation) {
        const ConfigSpace space({}, {.generation = generation});
        std::vector<std::uint16_t> values;
        // Capabilities; Link Capabilities and Status; Link Capabilities 2, Control 2 and Status 2.
        for (const std::size_t offset : {0x02, 0x0c, 0x12, 0x2c, 0x30, 0x32})
            values.push_back(word_of(space, express + offset));
        return values;
    };
    EXPECT_THAT(link_registers(5), testing::ElementsAre(0x0002, 0x0105, 0x0105, 0x3e, 5, 0));
    EXPECT_THAT(link_registers(6), testing::ElementsAre(0x8002, 0x0106, 0x0106, 0x7e, 6, 0x0400));
}

BENCH(EndpointBench, RefusesAConfigurationAccessAcrossRegisters) {
    expect_diagnosis("config-access");
    EXPECT_FALSE(config.read(2, 4).ok());
    EXPECT_FALSE(config.read(4096, 1).ok());
}

} // namespace
} // namespace rnicsim::pcie
