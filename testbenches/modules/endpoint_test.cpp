#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/pcie/endpoint.hpp>

namespace rnicsim::pcie {
namespace {

class EndpointBench : public bench::Bench, public FunctionListenerIf {
protected:
    static constexpr std::uint64_t bar1_base = 0xc000'4000;
    static constexpr std::uint16_t memory_enable = 2;
    static constexpr std::uint16_t bus_master = 4;

    EndpointBench() {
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

    Endpoint endpoint{"endpoint", interfaces::make_interface({}).identity({.max_contexts = 1}), {}};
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

BENCH(EndpointBench, FunctionLevelResetClearsEverything) {
    config.write32(0x14, bar1_base);
    set_command(memory_enable | bus_master);
    config.write32(capability(0x10) + 8, 1U << 15);
    EXPECT_EQ(resets, 1);
    EXPECT_EQ(config.read32(0x14), 0);
    EXPECT_EQ(config.read32(0x04) & 0xffff, 0);
}

BENCH(EndpointBench, RefusesAConfigurationAccessAcrossRegisters) {
    expect_diagnosis("config-access");
    EXPECT_FALSE(config.read(2, 4).ok());
    EXPECT_FALSE(config.read(4096, 1).ok());
}

} // namespace
} // namespace rnicsim::pcie
