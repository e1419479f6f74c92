/// Descriptors and pages that the adapter owns, on every host interface.
#include "pair.hpp"
#include "ring_spy.hpp"

namespace rnicsim::bench {
namespace {

using namespace driver;

class Ownership : public Pair, public testing::WithParamInterface<std::string_view> {
protected:
    // A ring in ionic's own memory is written through the same ordered path as its doorbell.
    Ownership()
        : Pair({.interface = {.name = std::string(GetParam()), .ionic = {.controller_memory = 0}},
                .adapter = {.check_ownership = true}}) {}

    void run_connected(const std::function<void(Side&, Side&)>& body) {
        run([&] {
            Side a(host0);
            Side b(host1);
            connect(a, b);
            body(a, b);
        });
    }
    void pause() { host0.machine().sleep_until(host0.machine().now() + 20us); }

    RingSpy spy{host0};
    static constexpr SendRequest message{.opcode = Opcode::send_with_immediate, .immediate = RingSpy::mark};
};

TEST_P(Ownership, ASoundDriverGoesRoundItsRingsUnreported) {
    run_connected([](Side& a, Side& b) {
        for (std::uint64_t round = 0; round < 600; ++round) {
            ASSERT_EQ(b.qp.post_receive({.id = round}), Error::none);
            ASSERT_EQ(a.qp.post_send({.id = round, .opcode = Opcode::send, .flags = send_flags::signalled}),
                      Error::none);
            ASSERT_EQ(std::pair(a.next_status(), b.next_status()), std::pair(Status::success, Status::success));
        }
    });
}

TEST_P(Ownership, ADoorbellThatPassesItsDescriptorIsReportedThoughTheAdapterFetchesInTime) {
    expect_diagnosis("doorbell-early");
    run_connected([this](Side& a, Side& b) {
        b.qp.post_receive({.id = 1});
        spy.with_doorbell_first([&] { a.qp.post_send(message); });
        EXPECT_EQ(a.next_status(), Status::success);
    });
    ASSERT_EQ(diagnoses().size(), 1);
    EXPECT_THAT(diagnoses()[0].subject, testing::EndsWith("send slot 0"));
}

TEST_P(Ownership, ADescriptorThatChangesBeforeItsCompletionIsReported) {
    expect_diagnosis("descriptor-changed");
    run_connected([this](Side& a, Side& b) {
        std::uint8_t& byte = spy.marked_by([&] { a.qp.post_send(message); });
        pause();
        byte ^= 0x40;
        b.qp.post_receive({.id = 1});
        EXPECT_EQ(a.next_status(), Status::success);
    });
    EXPECT_EQ(diagnoses().size(), 1);
}

TEST_P(Ownership, ADescriptorMayChangeAfterItsCompletion) {
    run_connected([this](Side& a, Side& b) {
        b.qp.post_receive({.id = 1});
        std::uint8_t& byte = spy.marked_by([&] { a.qp.post_send(message); });
        EXPECT_EQ(a.next_status(), Status::success);
        byte ^= 0x40;
        pause();
    });
}

TEST_P(Ownership, APageMayBeFreedOnlyWhenItsLastRegionIsGone) {
    expect_diagnosis("page-freed");
    run_connected([this](Side& a, Side&) {
        std::optional<HostBuffer> early(std::in_place, host0.machine(), 5 * page_size);
        std::optional<HostBuffer> late(std::in_place, host0.machine(), page_size);
        const MemoryRegion middle(a.pd, {0, 8, {early->pages()[3]}}, 0);
        MemoryRegion(a.pd, *early).handle();
        MemoryRegion(a.pd, *late).handle();
        late.reset();
        EXPECT_THAT(diagnoses(), testing::IsEmpty());
        early.reset();
        ASSERT_EQ(diagnoses().size(), 1);
        EXPECT_THAT(diagnoses()[0].detail, testing::HasSubstr(fmt::format("MR {} ", raw(middle.handle()))));
    });
}

INSTANTIATE_TEST_SUITE_P(Interfaces, Ownership, testing::ValuesIn(interfaces::interface_names()),
                         [](const auto& parameter) { return std::string(parameter.param); });

} // namespace
} // namespace rnicsim::bench
