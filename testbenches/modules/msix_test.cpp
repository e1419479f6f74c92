/// Built twice: for the controller in C++, and in testbenches/rtl for the RTL.
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/pcie/config_space.hpp>
#include <rnicsim/pcie/msix_controller.hpp>

#ifdef RNICSIM_MSIX_IS_RTL
#include <verilated_msix.hpp>
#endif

namespace rnicsim::pcie {
namespace {

#ifdef RNICSIM_MSIX_IS_RTL
const MsixRtl::Factory rtl_under_test = make_verilated_msix;
#else
const MsixRtl::Factory rtl_under_test;
#endif

class MsixBench : public bench::Bench {
protected:
    explicit MsixBench(const Pace& pace = {})
        : msix(MsixBase::make("msix", {.moderation = 10us, .pace = pace, .make_rtl = rtl_under_test})) {
        driver.socket.bind(msix->table);
        msix->writes.bind(host.socket);
    }

    void program_vector_2() {
        driver.write(32, bytes_of(std::uint64_t{0xfee0'1000}));
        driver.write32(40, 0x42);
        mask(false);
        msix->set_msix_control(true, false);
    }
    void mask(bool masked) {
        driver.write32(44, masked ? 1 : 0);
        driver.read32(44); // the write is posted
    }
    const std::vector<bench::Access>& messages() {
        settle();
        return host.requests;
    }

    std::unique_ptr<MsixBase> msix;
    bench::Initiator driver{"driver"};
    bench::Target host{"host"};
};

BENCH(MsixBench, WritesTheVectorsDataToItsAddress) {
    program_vector_2();
    msix->raise(Vector{2});
    ASSERT_EQ(messages().size(), 1);
    EXPECT_EQ(messages()[0].address, 0xfee0'1000);
    EXPECT_EQ(messages()[0].as<std::uint32_t>(), 0x42);
}

BENCH(MsixBench, MaskedVectorIsPendingAndFiresOnceWhenUnmasked) {
    program_vector_2();
    mask(true);
    msix->raise(Vector{2});
    msix->raise(Vector{2});
    EXPECT_THAT(messages(), testing::IsEmpty());
    EXPECT_EQ(driver.read32(msix_pending_offset), 0b100);

    mask(false);
    EXPECT_EQ(messages().size(), 1);
    EXPECT_EQ(driver.read32(msix_pending_offset), 0);
}

BENCH(MsixBench, FunctionMaskHoldsEveryVector) {
    program_vector_2();
    msix->set_msix_control(true, true);
    msix->raise(Vector{2});
    EXPECT_THAT(messages(), testing::IsEmpty());
    msix->set_msix_control(true, false);
    EXPECT_EQ(messages().size(), 1);
}

BENCH(MsixBench, ModerationSpacesMessages) {
    program_vector_2();
    msix->raise(Vector{2});
    wait_for(2us);
    msix->raise(Vector{2});
    ASSERT_EQ(messages().size(), 2);
    EXPECT_EQ(messages()[1].at - messages()[0].at, 10us);
}

BENCH(MsixBench, PendingBitsCannotBeWritten) {
    expect_diagnosis("msix-access");
    driver.write32(msix_pending_offset, 7);
    EXPECT_EQ(driver.read32(msix_pending_offset), 0);
}

struct SlowMsixBench : MsixBench {
    SlowMsixBench() : MsixBench({.item_time = 1us, .latency = 3us}) {}
};

BENCH(SlowMsixBench, MessagesLeaveAtItsRateAfterItsLatency) {
    driver.write32(12, 0);
    program_vector_2();
    settle();
    const Time start = now();
    msix->raise(Vector{0});
    msix->raise(Vector{2});
    ASSERT_EQ(messages().size(), 2);
    EXPECT_NEAR(to_nanoseconds(host.requests[0].at - start), 4000, 12); // the RTL takes a few cycles
    EXPECT_EQ(host.requests[1].at - host.requests[0].at, 1us);
}

} // namespace
} // namespace rnicsim::pcie
