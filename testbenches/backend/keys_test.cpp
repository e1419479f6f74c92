#include "fixture.hpp"

#include <rnicsim/device/refusal.hpp>

#include <sys/resource.h>

namespace rnicsim::bench {
namespace {

using Keys = BackendBench;

SendRequest write_to(std::uint64_t address, MemoryKey key) {
    return {.opcode = Opcode::write, .remote_address = address, .remote_key = key};
}

TEST_F(Keys, ABadLocalKeyFailsInItsTurn) {
    expect_diagnosis("lkey-range");
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        const SendRequest write = write_to(b.region.address(), b.region.remote_key());
        a.post(write, {a.region.sge(0, 8192)});
        a.post(write, {a.region.sge(4096, 8192)});
        a.post(write, {a.region.sge(0, 8)});
        for (const Status status : {Status::success, Status::local_protection_error, Status::flushed})
            EXPECT_EQ(a.next().status, status);
        EXPECT_EQ(a.qp.query().state, QpState::error);
        EXPECT_EQ(a.counted("errors"), 2);
    });
}

TEST_F(Keys, NoKeyReachesMemoryThatIsNotItsOwn) {
    for (const char* rule : {"lkey-unknown", "lkey-pd", "dma-unmapped"}) expect_diagnosis(rule);
    simulate([&] {
        End a(host(0));
        End b(host(1));
        ProtectionDomain other_pd(a.device);
        const MemoryRegion everything(a.pd, MemoryRegion::Physical{}, 0);
        const MemoryRegion of_other_pd(other_pd, MemoryRegion::Physical{}, 0);
        const std::uint64_t secret = 0x5ec2e7;
        for (const Sge& sge :
             {b.region.sge(0, 8), of_other_pd.sge(raw(a.buffer.address()), 8),
              everything.sge(reinterpret_cast<std::uintptr_t>(&secret), 8), everything.sge(~0ULL - 9, 8)}) {
            connect(a, b);
            EXPECT_EQ(a.carry_out(write_to(b.region.address(), b.region.remote_key()), {sge}),
                      Status::local_protection_error);
            a.qp.move_to(QpState::reset);
            b.qp.move_to(QpState::reset);
        }
        EXPECT_EQ(load<std::uint64_t>(b.buffer.bytes().data()), 0);
        EXPECT_THAT(error_of([&] { MemoryRegion(a.pd, {0, 8, {BusAddress{0x1000}}}, 0); }), HasSubstr("EFAULT"));
    });
}

TEST_F(Keys, ABadReceiveFailsWhenAMessageTakesIt) {
    expect_diagnosis("lkey-rights");
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        const MemoryRegion read_only(b.pd, b.buffer, 0);
        b.receive(1, b.region.sge(0, 8));
        b.receive(2, read_only.sge(0, 8));
        EXPECT_EQ(a.carry_out({}, {a.region.sge(0, 8)}), Status::success);
        EXPECT_EQ(b.next().status, Status::success);
        EXPECT_TRUE(diagnoses().empty());
        EXPECT_NE(a.carry_out({}, {a.region.sge(0, 8)}), Status::success);
        EXPECT_EQ(b.next().status, Status::local_protection_error);
    });
}

TEST_F(Keys, ABadDatagramStopsOnlyTheSendQueue) {
    expect_diagnosis("datagram-length");
    expect_diagnosis("opcode-for-qp-type");
    scenario.every_host.node.adapter.roce.mtu = 1024;
    simulate([&] {
        End a(host(0), {.type = QpType::ud});
        a.qp.connect({});
        SendRequest request{.datagram = {a.qp.path_to(a.qp.address()), a.qp.number(), ConnectionOptions{}.qkey}};
        a.receive(1, a.region.sge(0, 2000));
        EXPECT_EQ(a.carry_out(request, {a.region.sge(0, 1025)}), Status::local_length_error);
        EXPECT_EQ(a.qp.query().state, QpState::sqe);
        EXPECT_EQ(a.carry_out(request), Status::flushed);
        a.qp.move_to(QpState::rts);
        a.post(request);
        EXPECT_EQ(a.next().status, Status::success);
        EXPECT_EQ(a.next().status, Status::success);
        request.opcode = Opcode::read;
        EXPECT_EQ(a.carry_out(request), Status::local_qp_operation_error);
    });
}

TEST_F(Keys, APeersBadKeyFailsBothEnds) {
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        EXPECT_EQ(a.carry_out(write_to(b.region.address() + 8190, b.region.remote_key()), {a.region.sge(0, 8)}),
                  Status::remote_access_error);
        EXPECT_THAT(b.next_event(), testing::FieldsAre(EventType::qp_access_error, raw(b.qp.handle())));
        EXPECT_EQ(b.qp.query().state, QpState::error);
    });
}

/// Opens the second host's two pages, in reverse order.
struct FastRegion {
    explicit FastRegion(End& owner)
        : owner(owner),
          tables(owner.device.machine(), std::array{owner.buffer.address() + page_size, owner.buffer.address()}) {}

    Status open(std::uint8_t tag) {
        key = MemoryKey{(raw(region.remote_key()) & ~0xffU) | tag};
        return owner.carry_out({.opcode = Opcode::fast_register,
                                .binding = {.key = key,
                                            .address = 0x10010,
                                            .length = 8000,
                                            .access = rights::local_write | rights::remote,
                                            .directory = tables.directory()}});
    }
    Status close() { return owner.carry_out({.opcode = Opcode::local_invalidate, .invalidate_key = key}); }

    End& owner;
    PageTables tables;
    MemoryRegion region{owner.pd, MemoryRegion::Fast{4}};
    MemoryKey key{};
};

TEST_F(Keys, AFastRegistrationLastsUntilEitherEndInvalidatesIt) {
    expect_diagnosis("lkey-invalidated");
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        const MemoryRegion everything(a.pd, MemoryRegion::Physical{}, rights::local_write);
        FastRegion fast(b);
        const std::size_t locked = mock_port.locked_bytes;
        a.buffer.bytes()[0] = 42;

        ASSERT_EQ(fast.open(0x55), Status::success);
        EXPECT_EQ(a.carry_out(write_to(0x11000, fast.key), {everything.sge(raw(a.buffer.address()), 1)}),
                  Status::success);
        EXPECT_EQ(b.buffer.bytes()[0], 42);
        b.receive(1, {0x10010, 8, fast.key});
        EXPECT_EQ(a.carry_out({.opcode = Opcode::send_with_invalidate, .invalidate_key = fast.key}), Status::success);
        EXPECT_EQ(b.next().immediate, raw(fast.key));
        EXPECT_EQ(mock_port.locked_bytes, locked);
        EXPECT_EQ(fast.close(), Status::success) << "a free key may be invalidated again";

        ASSERT_EQ(fast.open(0x56), Status::success);
        EXPECT_EQ(b.carry_out(write_to(a.region.address() + 1, a.region.remote_key()), {{0x11000, 1, fast.key}}),
                  Status::success);
        EXPECT_EQ(a.buffer.bytes()[1], 42);
        EXPECT_EQ(fast.close(), Status::success);
        EXPECT_EQ(mock_port.locked_bytes, locked);
        EXPECT_EQ(b.carry_out({}, {{0x11000, 1, fast.key}}), Status::local_protection_error);
    });
}

TEST_F(Keys, APeerCannotUseAnInvalidatedKey) {
    expect_diagnosis("fast-register-state");
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        FastRegion fast(b);
        ASSERT_EQ(fast.open(1), Status::success);
        ASSERT_EQ(fast.close(), Status::success);
        EXPECT_EQ(a.carry_out(write_to(0x11000, fast.key), {a.region.sge(0, 1)}), Status::remote_access_error);

        FastRegion twice(a);
        a.qp.move_to(QpState::reset);
        a.qp.connect(a.qp.address());
        EXPECT_EQ(twice.open(1), Status::success);
        EXPECT_EQ(twice.open(2), Status::window_bind_error);
    });
}

TEST_F(Keys, AFastRegistrationOutlivesItsQp) {
    simulate([&] {
        End a(host(0));
        FastRegion fast(a);
        {
            QueuePair first(a.pd, a.cq, a.cq, {});
            first.connect(first.address());
            fast.key = fast.region.remote_key();
            first.post_send({.opcode = Opcode::fast_register,
                             .binding = {.key = fast.key, .length = 8, .directory = fast.tables.directory()}});
            EXPECT_EQ(a.next().status, Status::success);
        }
        a.qp.connect(a.qp.address());
        EXPECT_EQ(fast.close(), Status::success);
        EXPECT_EQ(fast.open(7), Status::success);
    });
}

TEST_F(Keys, AFastRegistrationIsNotOfferedOnSoftRoceUnlessPeersAreTrusted) {
    expect_diagnosis("feature-not-offered");
    mock_port.says_soft_roce = std::getenv("RNICSIM_REAL_DEVICE") == nullptr;
    scenario.external.trusts_peers = false;
    simulate([&] {
        End a(host(0));
        EXPECT_EQ(a.device.capabilities().features & features::fast_registration, 0);
        EXPECT_THAT(error_of([&] { MemoryRegion(a.pd, MemoryRegion::Fast{4}); }), HasSubstr("EOPNOTSUPP"));
    });
}

TEST_F(Keys, AResetOfTheAdapterUnlocksEverything) {
    allow_diagnosis("reset-with-resources");
    simulate([&] {
        End a(host(0));
        a.qp.connect(a.qp.address());
        FastRegion fast(a);
        const MemoryRegion everything(a.pd, MemoryRegion::Physical{}, rights::local_write);
        EXPECT_EQ(fast.open(1), Status::success);
        a.receive(1, everything.sge(raw(a.buffer.address()), 100));
        EXPECT_EQ(mock_port.locked_bytes, 2 * (8192 + 8000) + 100) << "what peers may reach is registered twice";
        a.device.restart();
        EXPECT_EQ(mock_port.locked_bytes, 0);
    });
}

TEST_F(Keys, TheLimitOnLockedMemoryIsNamed) {
    expect_diagnosis("backend-refused");
    simulate([&] {
        const rlimit limit{64 * KiB, 64 * KiB};
        ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
        End a(host(0));
        const HostBuffer large(a.device.machine(), 1 * MiB);
        EXPECT_THAT(error_of([&] { MemoryRegion(a.pd, large); }), HasSubstr("ENOMEM"));
        EXPECT_THAT(diagnoses().at(0).detail,
                    testing::AllOf(HasSubstr("register 1048576 bytes"), HasSubstr("ulimit -l allows 64 KiB")));
    });
}

TEST_F(Keys, WhatIsNotOfferedIsRefused) {
    expect_diagnosis("feature-not-offered");
    simulate([&] {
        End a(host(0));
        EXPECT_EQ(a.device.capabilities().features & (features::windows | features::xrc | features::raw_packet), 0);
        EXPECT_THAT(error_of([&] { MemoryRegion(a.pd, MemoryRegion::Physical{}, rights::remote_read); }),
                    HasSubstr("EOPNOTSUPP"));
    });
}

TEST_F(Keys, AQpNumberThatTheInterfaceCannotHoldIsRefused) {
    expect_diagnosis("backend-refused");
    scenario.every_host.node.interface.name = "ocrdma";
    simulate([&] {
        // The real device gives a QP that takes the place of another a large number.
        EXPECT_THAT(error_of([&] {
                        for (int i = 0; i < 3; ++i) const End end(host(0));
                    }),
                    HasSubstr("CREATE_QP"));
        EXPECT_THAT(diagnoses().at(0).detail, HasSubstr("has room only for those below"));
    });
}

} // namespace
} // namespace rnicsim::bench
