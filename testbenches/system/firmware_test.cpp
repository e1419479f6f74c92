/// The firmware and its command processor, through the reference driver's PVRDMA commands.
#include "pair.hpp"

#include <rnicsim/abi/addresses.hpp>

namespace rnicsim::bench {
namespace {

using namespace driver;

class FirmwareBench : public Pair {
protected:
    FirmwareBench()
        : Pair({.adapter = {.limits = {.max_mr_size = 64 * KiB,
                                       .max_pds = 4,
                                       .max_mrs = 5,
                                       .max_cqs = 6,
                                       .max_qps = 7,
                                       .max_srqs = 8,
                                       .max_address_handles = 2,
                                       .max_reads = 3}}}) {}

    /// How many objects `make` makes before it is refused for want of resources.
    template <typename Object>
    std::size_t count_until_refused(const std::function<std::unique_ptr<Object>()>& make) {
        std::vector<std::unique_ptr<Object>> objects;
        EXPECT_THAT(error_of([&] {
                        while (objects.size() < 100) objects.push_back(make());
                    }),
                    testing::HasSubstr("ENOMEM"));
        return objects.size();
    }
    Error refused_for(const char* rule, Device& device, const Command& command) {
        expect_diagnosis(rule);
        const Error error = device.execute(command).error;
        EXPECT_EQ(diagnoses().empty() ? "" : diagnoses().back().rule, rule);
        return error;
    }
    std::size_t objects_left() {
        std::size_t total = 0;
        for (const auto& [kind, count] : host0.adapter.firmware().census()) total += count;
        return total;
    }
};

BENCH(FirmwareBench, PublishesItsLimitsPortAndGuid) {
    Device device(host0.machine(), {});
    const Capabilities& limits = device.capabilities();
    EXPECT_THAT((std::array{limits.max_pds, limits.max_mrs, limits.max_cqs, limits.max_qps, limits.max_srqs,
                            limits.max_address_handles, limits.max_reads}),
                testing::ElementsAre(4, 5, 6, 7, 8, 2, 3));
    EXPECT_EQ(limits.node_guid, 0x00000afffe000001);
    const PortAttributes port = device.require(command::QueryPort{}).port;
    EXPECT_THAT((std::tuple{port.active, port.active_mtu, port.bits_per_second}), testing::FieldsAre(1, 4096, 100e9));
    EXPECT_EQ(device.require(command::QueryPkey{}).pkey, 0xffff);
    EXPECT_EQ(refused_for("port-number", device, command::QueryPort{2}), Error::invalid);
    EXPECT_EQ(refused_for("table-index", device, command::QueryPkey{1, 9}), Error::invalid);
}

BENCH(FirmwareBench, KeepsHandlesBelowEachLimit) {
    expect_diagnosis("resource-limit");
    Side side(host0); // holds one PD, CQ and QP; handle 0 is never used
    const HostBuffer buffer(host0.machine(), 1);
    EXPECT_EQ(count_until_refused<ProtectionDomain>([&] { return std::make_unique<ProtectionDomain>(side.device); }),
              2);
    EXPECT_EQ(count_until_refused<MemoryRegion>([&] { return std::make_unique<MemoryRegion>(side.pd, buffer); }), 4);
    EXPECT_EQ(count_until_refused<CompletionQueue>([&] { return std::make_unique<CompletionQueue>(side.device, 1); }),
              4);
    EXPECT_EQ(count_until_refused<QueuePair>(
                  [&] { return std::make_unique<QueuePair>(side.pd, side.cq, side.cq, QueuePair::Options{}); }),
              5);
    EXPECT_EQ(count_until_refused<SharedReceiveQueue>([&] { return std::make_unique<SharedReceiveQueue>(side.pd, 1); }),
              7);
    EXPECT_EQ(count_until_refused<AddressHandle>(
                  [&] { return std::make_unique<AddressHandle>(side.device, AddressVector{}); }),
              2);
    EXPECT_EQ(objects_left(), 3);
}

BENCH(FirmwareBench, ChecksARegionsSizePagesAndRights) {
    Side side(host0);
    const HostBuffer buffer(host0.machine(), 128 * KiB);
    const PageTables tables(host0.machine(), buffer.pages());
    const auto region = [&](std::uint64_t length, std::uint32_t pages, std::uint32_t access = 0) {
        return command::CreateMr{{tables.directory().address, pages}, 1, length, 1, side.pd.handle(), access};
    };
    EXPECT_EQ(refused_for("size-limit", side.device, region(64 * KiB + 1, 17)), Error::invalid);
    EXPECT_EQ(refused_for("mr-pages", side.device, region(4096, 1)), Error::invalid);
    EXPECT_EQ(refused_for("mr-range", side.device, region(0, 1)), Error::invalid);
    EXPECT_EQ(refused_for("mr-access", side.device, region(1, 1, rights::remote_write)), Error::invalid);
    EXPECT_EQ(refused_for("page-directory", side.device, region(1, 33)), Error::invalid);
    EXPECT_EQ(objects_left(), 3);
}

class HugePageBench : public Pair {
protected:
    HugePageBench() : Pair({.interface = {.name = "native"}}) {}
};

BENCH(HugePageBench, ARegionNeedsAnEntryForEachHugePageThatItTouches) {
    Side side(host0);
    const HostBuffer buffer(host0.machine(), page_size);
    const PageTables tables(host0.machine(), buffer.pages());
    command::CreateMr region{tables.directory(), 0, huge_page_size, 0, side.pd.handle(), 0, MrKind::huge_paged};
    side.device.require(command::DestroyMr{MrHandle{side.device.require(region).handle}});
    region.first_byte_offset = 1;
    expect_diagnosis("mr-pages");
    EXPECT_EQ(side.device.execute(region).error, Error::invalid);
}

BENCH(FirmwareBench, RefusesToDestroyWhatIsInUseOrGone) {
    Side side(host0);
    EXPECT_EQ(refused_for("cq-in-use", side.device, command::DestroyCq{side.cq.handle()}), Error::busy);
    EXPECT_EQ(refused_for("pd-in-use", side.device, command::DestroyPd{side.pd.handle()}), Error::busy);
    EXPECT_EQ(refused_for("unknown-handle", side.device, command::DestroyQp{QpHandle{5}}), Error::invalid);
    EXPECT_EQ(refused_for("gid-unbound", side.device, command::UnbindGid{5}), Error::invalid);
    EXPECT_EQ(side.device.execute(command::UnbindGid{1}).error, Error::none);
}

BENCH(FirmwareBench, FollowsTheQpStateMachineAndItsMasks) {
    Side side(host0);
    const auto move = [&](QpState state, std::uint32_t mask, std::uint8_t port = 1) {
        return command::ModifyQp{side.qp.handle(), qp_mask::state | mask, {.state = state, .port = port}};
    };
    constexpr std::uint32_t for_init = qp_mask::pkey_index | qp_mask::port | qp_mask::access;
    EXPECT_EQ(refused_for("qp-transition", side.device, move(QpState::rts, 0)), Error::invalid);
    EXPECT_EQ(refused_for("qp-attribute-missing", side.device, move(QpState::init, qp_mask::port)), Error::invalid);
    EXPECT_THAT(diagnoses().back().detail, testing::HasSubstr("ACCESS_FLAGS, PKEY_INDEX"));
    EXPECT_EQ(refused_for("qp-attribute-forbidden", side.device, move(QpState::init, for_init | qp_mask::qkey)),
              Error::invalid);
    EXPECT_EQ(refused_for("qp-attribute-range", side.device, move(QpState::init, for_init, 2)), Error::invalid);
    EXPECT_EQ(side.qp.query().state, QpState::reset);

    expect_diagnosis("qp-attribute-range");
    const QpAddress peer{ipv4_gid(0x0a000002), {}, QpNumber{99}, 1234};
    EXPECT_THROW(side.qp.connect(peer, {.max_reads = 4}), DriverError);
    side.qp.connect(peer, {.mtu = 512, .timeout = 9});
    const QpAttributes set = side.qp.query();
    EXPECT_THAT((std::tuple{set.state, set.path_mtu, set.timeout, set.receive_psn, set.destination_qp,
                            set.address.destination}),
                testing::FieldsAre(QpState::rts, 512, 9, 1234, peer.qp, peer.gid));
}

BENCH(FirmwareBench, GivesEachUserContextItsOwnDoorbellPage) {
    Device device(host0.machine(), {});
    const ContextHandle context{device.require(command::CreateContext{3}).handle};
    EXPECT_EQ(refused_for("doorbell-page-shared", device, command::CreateContext{3}), Error::invalid);
    EXPECT_EQ(refused_for("doorbell-page-range", device, command::CreateContext{512}), Error::invalid);
    const PdHandle pd{device.require(command::CreatePd{context}).handle};
    EXPECT_EQ(refused_for("privileged-command", device, command::CreateMr{.pd = pd, .kind = MrKind::physical}),
              Error::not_permitted);
    EXPECT_EQ(refused_for("context-in-use", device, command::DestroyContext{context}), Error::busy);
    device.require(command::DestroyPd{pd});
    device.require(command::DestroyContext{context});
}

BENCH(FirmwareBench, KeepsAnSrqsLimit) {
    Side side(host0);
    SharedReceiveQueue srq(side.pd, 16, 2);
    srq.set_limit(4);
    EXPECT_THAT(srq.query(), testing::FieldsAre(16, 2, 4));
}

BENCH(FirmwareBench, AResetNamesAndDestroysWhatIsLeft) {
    expect_diagnosis("reset-with-resources");
    Device(host0.machine(), {}).require(command::CreatePd{});
    EXPECT_EQ(objects_left(), 0);
}

} // namespace
} // namespace rnicsim::bench
