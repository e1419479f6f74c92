/// What only the native interface can express, through the reference driver.
#include "hosts.hpp"

#include <rnicsim/abi/addresses.hpp>

namespace rnicsim::bench {
namespace {

using driver::QueuePair;

constexpr std::uint32_t side_bytes = 32 * KiB;

/// What a host needs before it can make QPs. Its buffer starts with a pattern, or with zeros.
struct Side {
    driver::Device& device;
    driver::ProtectionDomain pd{device};
    driver::CompletionQueue cq{device, 64};
    Registered memory;

    Side(driver::Device& device, const rig::Data& content) : device(device), memory(pd, content) {}

    QueuePair make_qp(QueuePair::Options options = {}) {
        options.capacity.inline_bytes = 512;
        return {pd, cq, cq, options};
    }
    void post_receive(QueuePair& qp, std::uint32_t offset = 0) const {
        const Sge sge = memory.region.sge(offset, 8192);
        EXPECT_EQ(qp.post_receive({offset, {&sge, 1}}), Error::none);
    }
    std::string_view next_status() {
        const std::optional<Completion> completion = cq.wait(1ms);
        return completion ? name_of(completion->status) : "nothing";
    }
    std::string_view next_event() {
        const std::optional<AsyncEvent> event = device.wait_for_event(100us);
        return event ? name_of(event->type) : "nothing";
    }
};

void join(QueuePair& one, QueuePair& other) {
    one.connect(other.address(), {.mtu = 1024});
    other.connect(one.address(), {.mtu = 1024});
}

/// Lives in a case's thread, because the driver takes time to start and to stop.
struct Sides {
    std::array<driver::Device, 2> devices;
    Side a{devices[0], rig::pattern(side_bytes)};
    Side b{devices[1], rig::Data(side_bytes)};
    Sge source;

    /// From the start of a's buffer to the start of b's.
    SendRequest request(Opcode opcode, std::uint32_t length) {
        source = a.memory.region.sge(0, length);
        return {.opcode = opcode,
                .sges = {&source, 1},
                .remote_address = b.memory.region.address(),
                .remote_key = b.memory.region.remote_key()};
    }
    static std::string_view perform(Side& side, QueuePair& qp, const SendRequest& request) {
        EXPECT_EQ(qp.post_send(request), Error::none);
        return side.next_status();
    }
    std::string_view write_through(QueuePair& qp, MemoryKey key, std::uint64_t address) {
        SendRequest write = request(Opcode::write, 100);
        write.remote_key = key;
        write.remote_address = address;
        return perform(a, qp, write);
    }
    bool arrived(std::uint32_t length, std::uint32_t offset = 0) const {
        b.cq.device().machine().spin_until([] { return false; }, 10us); // an ACK may pass the write to memory
        return b.memory.read(offset, length) == a.memory.read(0, length);
    }
};

class NativeTransport : public TwoHosts {
protected:
    NativeTransport() : TwoHosts("native") {}

    Sides start() { return {{open_device(0), open_device(1)}}; }
};

BENCH(NativeTransport, UnreliableConnectionsLoseOnlyTheMessageWithTheGap) {
    Sides s = start();
    QueuePair from = s.a.make_qp({.type = QpType::uc});
    QueuePair to = s.b.make_qp({.type = QpType::uc});
    join(from, to);
    link.a_to_b.add_fault({.psn = 1});
    s.b.post_receive(to);
    EXPECT_EQ(s.perform(s.a, from, s.request(Opcode::send, 3000)), "SUCCESS");
    EXPECT_EQ(s.perform(s.a, from, s.request(Opcode::send, 2500)), "SUCCESS");
    EXPECT_EQ(s.b.cq.wait(1ms).value_or(Completion{}).length, 2500);
    EXPECT_TRUE(s.arrived(2500));
}

BENCH(NativeTransport, InlineDataNeedsNoKeyAndSurvivesARetry) {
    Sides s = start();
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    from.connect(to.address(), {.timeout = 4});
    to.connect(from.address());
    link.a_to_b.add_fault({.count = 1});
    rig::Data data = s.a.memory.read(0, 511);
    SendRequest write = s.request(Opcode::write, 0);
    write.flags |= send_flags::inline_data;
    write.sges = {};
    write.inline_data = data;
    ASSERT_EQ(from.post_send(write), Error::none);
    data.assign(data.size(), 0);
    EXPECT_EQ(s.a.next_status(), "SUCCESS");
    EXPECT_TRUE(s.arrived(511));
}

BENCH(NativeTransport, AType1WindowOpensPartOfARegion) {
    Sides s = start();
    driver::MemoryWindow window{s.b.pd, WindowType::type1};
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    const std::uint64_t address = s.b.memory.region.address() + 5000;
    const KeyBinding binding{window.next_key(), s.b.memory.region.local_key(), address, 100, rights::remote_write};
    EXPECT_EQ(s.perform(s.b, to, {.opcode = Opcode::bind_window, .binding = binding}), "SUCCESS");
    EXPECT_EQ(s.write_through(from, window.key(), address), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, 5000));
    expect_diagnosis("rkey-range");
    EXPECT_EQ(s.write_through(from, window.key(), address + 1), "REM_ACCESS_ERR");
    EXPECT_EQ(s.b.next_event(), "QP_ACCESS_ERR");
}

BENCH(NativeTransport, ASendWithInvalidateClosesAType2Window) {
    Sides s = start();
    driver::MemoryWindow window{s.b.pd, WindowType::type2};
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    const KeyBinding binding{window.next_key(), s.b.memory.region.local_key(), s.b.memory.region.address(), 100,
                             rights::remote_write | rights::zero_based};
    EXPECT_EQ(s.perform(s.b, to, {.opcode = Opcode::bind_window, .binding = binding}), "SUCCESS");
    EXPECT_EQ(s.write_through(from, window.key(), 0), "SUCCESS");
    s.b.post_receive(to, 8192);
    SendRequest send = s.request(Opcode::send_with_invalidate, 8);
    send.invalidate_key = window.key();
    EXPECT_EQ(s.perform(s.a, from, send), "SUCCESS");
    EXPECT_EQ(s.b.cq.wait(1ms).value_or(Completion{}).immediate, raw(window.key()));
    expect_diagnosis("rkey-invalidated");
    EXPECT_EQ(s.write_through(from, window.key(), 0), "REM_ACCESS_ERR");
}

BENCH(NativeTransport, ReregistrationMovesARegionAndTakesRightsAway) {
    Sides s = start();
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    driver::MemoryRegion& region = s.b.memory.region;
    const driver::MemoryRegion::Mapping third_page{0x10000, page_size, {s.b.memory.buffer.pages()[2]}};
    region.reregister(nullptr, &third_page, {});
    EXPECT_EQ(s.write_through(from, region.remote_key(), 0x10000), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, 2 * page_size));
    region.reregister(nullptr, nullptr, rights::remote_read);
    expect_diagnosis("rkey-rights");
    EXPECT_EQ(s.write_through(from, region.remote_key(), 0x10000), "REM_ACCESS_ERR");
}

BENCH(NativeTransport, AZeroBasedRegionStaysSoUntilItsAccessAndTranslationChange) {
    Sides s = start();
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    const auto page = [&s](std::size_t index) {
        return driver::MemoryRegion::Mapping{0x10040, 1000, {s.b.memory.buffer.pages()[index]}};
    };
    const std::array pages{page(0), page(1), page(2)};
    driver::MemoryRegion region{s.b.pd, pages[0], rights::all | rights::zero_based};
    EXPECT_EQ(s.write_through(from, region.remote_key(), 8), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, 0x48));

    region.reregister(nullptr, &pages[1], {});
    expect_diagnosis("command-field");
    EXPECT_ANY_THROW(region.reregister(nullptr, nullptr, rights::all));
    EXPECT_EQ(region.address(), 0U);
    EXPECT_EQ(s.write_through(from, region.remote_key(), 0), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, page_size + 0x40));

    region.reregister(nullptr, &pages[2], rights::all);
    EXPECT_EQ(region.address(), 0x10040U);
    EXPECT_EQ(s.write_through(from, region.remote_key(), 0x10040), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, 2 * page_size + 0x40));
}

BENCH(NativeTransport, ACqResizedInMidTrafficLosesNothing) {
    Sides s = start();
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    for (std::uint64_t id = 0; id < 120; ++id) {
        SendRequest write = s.request(Opcode::write, 20'000);
        write.id = id;
        ASSERT_EQ(from.post_send(write), Error::none);
        if (id == 50) s.a.cq.resize(200);
    }
    settle();
    for (std::uint64_t id = 0; id < 120; ++id) ASSERT_EQ(s.a.cq.wait(1ms).value_or(Completion{.id = 999}).id, id);
}

BENCH(NativeTransport, AnOverrunCqRaisesItsEventAndFailsItsQp) {
    Sides s = start();
    driver::CompletionQueue small{s.a.device, 4};
    QueuePair from{s.a.pd, small, small, {}};
    QueuePair to = s.b.make_qp();
    join(from, to);
    expect_diagnosis("cq-overrun");
    for (int count = 0; count < 20; ++count) ASSERT_EQ(from.post_send(s.request(Opcode::write, 8)), Error::none);
    EXPECT_EQ(s.a.next_event(), "CQ_ERR");
    EXPECT_EQ(s.a.next_event(), "QP_FATAL");
    EXPECT_EQ(from.query().state, QpState::error);
}

BENCH(NativeTransport, MulticastReachesEachAttachedQp) {
    Sides s = start();
    const Gid group = ipv4_gid(0xef000001);
    std::array members{s.b.make_qp({.type = QpType::ud}), s.b.make_qp({.type = QpType::ud})};
    QueuePair from = s.a.make_qp({.type = QpType::ud});
    from.connect({});
    for (std::uint32_t index = 0; index < 2; ++index) {
        members[index].connect({});
        members[index].attach(group);
        for (int count = 0; count < 2; ++count) s.b.post_receive(members[index], index * 8192);
    }
    SendRequest send = s.request(Opcode::send, 100);
    send.datagram = {from.path_to({group}), multicast_qp_number, driver::ConnectionOptions{}.qkey};
    EXPECT_EQ(s.perform(s.a, from, send), "SUCCESS");
    for (int count = 0; count < 2; ++count) EXPECT_EQ(s.b.next_status(), "SUCCESS");
    EXPECT_TRUE(s.arrived(100, 40) && s.arrived(100, 8192 + 40));
    members[0].detach(group);
    EXPECT_EQ(s.perform(s.a, from, send), "SUCCESS");
    EXPECT_EQ(s.b.cq.wait(1ms).value_or(Completion{}).qp, members[1].handle());
    EXPECT_EQ(s.b.next_status(), "nothing");
}

BENCH(NativeTransport, AnSrqReportsItsLimitAndOutlivesAFailedQp) {
    Sides s = start();
    driver::SharedReceiveQueue srq{s.b.pd, 4};
    std::array from{s.a.make_qp(), s.a.make_qp()};
    std::array to{s.b.make_qp({.srq = &srq}), s.b.make_qp({.srq = &srq})};
    for (std::uint32_t index = 0; index < 2; ++index) join(from[index], to[index]);
    const Sge room = s.b.memory.region.sge(0, 4096);
    for (int count = 0; count < 4; ++count) ASSERT_EQ(srq.post({0, {&room, 1}}), Error::none);
    srq.set_limit(3);

    expect_diagnosis("receive-length");
    EXPECT_EQ(s.perform(s.a, from[0], s.request(Opcode::send, 4097)), "REM_INV_REQ_ERR");
    EXPECT_EQ(s.b.next_status(), "LOC_LEN_ERR");
    EXPECT_EQ(s.b.next_event(), "QP_LAST_WQE_REACHED");
    EXPECT_EQ(s.b.next_event(), "nothing");
    EXPECT_EQ(s.perform(s.a, from[1], s.request(Opcode::send, 4096)), "SUCCESS");
    EXPECT_EQ(s.b.next_status(), "SUCCESS");
    EXPECT_EQ(s.b.next_event(), "SRQ_LIMIT_REACHED");
    EXPECT_EQ(srq.query().limit, 0);
}

BENCH(NativeTransport, ADrainedSendQueueHoldsNewRequestsUntilRts) {
    Sides s = start();
    QueuePair from = s.a.make_qp();
    QueuePair to = s.b.make_qp();
    join(from, to);
    ASSERT_EQ(from.post_send(s.request(Opcode::send, 8)), Error::none);
    wait_for(20us);
    ASSERT_EQ(
        from.modify(qp_mask::state | qp_mask::notify_when_drained, {.state = QpState::sqd, .notify_when_drained = 1}),
        Error::none);
    EXPECT_EQ(s.a.next_event(), "nothing");
    s.b.post_receive(to);
    EXPECT_EQ(s.a.next_status(), "SUCCESS");
    EXPECT_EQ(s.a.next_event(), "SQ_DRAINED");
    EXPECT_EQ(s.perform(s.a, from, s.request(Opcode::write, 8)), "nothing");
    ASSERT_EQ(from.move_to(QpState::rts), Error::none);
    EXPECT_EQ(s.a.next_status(), "SUCCESS");
}

BENCH(NativeTransport, TheSourceGidChoosesIpv6VlanOrRoceV1) {
    Sides s = start();
    roce::Packet seen;
    link.a_to_b.on_entry = [&](ConstBytes frame, Time) { roce::parse_headers(frame, seen); };
    for (const GidType type : {GidType::roce_v2, GidType::roce_v1}) {
        for (const std::uint16_t vlan : {no_vlan, std::uint16_t{100}}) {
            for (driver::Device& device : s.devices)
                device.require(command::BindGid{2, {link_local_gid(device.mac()), vlan, type}});
            QueuePair from = s.a.make_qp({.gid_index = 2});
            QueuePair to = s.b.make_qp({.gid_index = 2});
            join(from, to);
            std::fill(s.b.memory.bytes.begin(), s.b.memory.bytes.end(), 0);
            EXPECT_EQ(s.perform(s.a, from, s.request(Opcode::write, 3001)), "SUCCESS");
            EXPECT_TRUE(s.arrived(3001));
            EXPECT_EQ(seen.route.vlan, vlan);
            EXPECT_EQ(seen.route.network, type == GidType::roce_v1 ? NetworkType::roce_v1 : NetworkType::ipv6);
            for (driver::Device& device : s.devices) device.require(command::UnbindGid{2});
        }
    }
    link.a_to_b.on_entry = nullptr;
}

BENCH(NativeTransport, TwoQpsOfOneAdapterTalkWithoutTheWire) {
    Sides s = start();
    link.a_to_b.on_entry = [](ConstBytes, Time) { ADD_FAILURE() << "a frame left the adapter"; };
    QueuePair from = s.a.make_qp();
    QueuePair to = s.a.make_qp();
    join(from, to);
    s.a.post_receive(to, 16384);
    EXPECT_EQ(s.perform(s.a, from, s.request(Opcode::send, 8000)), "SUCCESS");
    EXPECT_EQ(s.a.next_status(), "SUCCESS");
    EXPECT_EQ(s.a.memory.read(16384, 8000), s.a.memory.read(0, 8000));
}

} // namespace
} // namespace rnicsim::bench
