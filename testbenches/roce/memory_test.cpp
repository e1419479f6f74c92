#include "fixture.hpp"

#include <set>

namespace rnicsim::rig {
namespace {

class Keys : public TransportBench {
protected:
    Keys() { open(); }

    /// Runs a request at the responder's end, and returns its status and the rule that it broke.
    std::string at_b(const SendRequest& local, std::span<const BusAddress> pages = {}) {
        b.post(qb, local, pages);
        run();
        return verdict(b.sends);
    }
    std::string write_through(MemoryKey key, std::uint64_t address, std::uint32_t length = 100) {
        SendRequest write = request(Opcode::write, length);
        write.remote_key = key;
        write.remote_address = address;
        post(write);
        run();
        return verdict(a.sends);
    }
    std::string bind(MemoryKey key, std::uint64_t length = 100, std::uint32_t access = rights::remote_write) {
        return at_b(
            {.opcode = Opcode::bind_window, .binding = {key, target.key, target.address + 5000, length, access}});
    }
    std::string invalidate(MemoryKey key) { return at_b({.opcode = Opcode::local_invalidate, .invalidate_key = key}); }
    std::string fast_register(MemoryKey key, std::size_t pages = 2) {
        return at_b({.opcode = Opcode::fast_register, .binding = {key, {}, 0x5238, 5000, rights::all}},
                    std::span{target.pages}.first(pages));
    }
    MemoryKey make_window(WindowType type) { return retagged(b.transport.create_window(MwHandle{0}, {}, type).value); }
    MemoryKey make_fast_region() {
        const roce::RegionSpec spec{.kind = roce::RegionKind::fast_register, .page_capacity = 2};
        return retagged(b.transport.create_region(MrHandle{50}, spec).value.remote);
    }
    static MemoryKey retagged(MemoryKey key) { return MemoryKey{raw(key) + 1}; }

private:
    /// Replaces the connection if the request killed it.
    std::string verdict(std::vector<Completion>& completions) {
        const std::string status = results(completions).substr(2);
        if (status == "SUCCESS") return "ok";
        open();
        return status + " " + rules(b);
    }
};

TEST_F(Keys, NoKeyIsZeroOrComesBackSoon) {
    std::set<MemoryKey> seen{MemoryKey{0}};
    for (int count = 0; count < 20'000; ++count) {
        ASSERT_TRUE(seen.insert(b.transport.create_region(MrHandle{9}, {}).value.local).second);
        b.transport.destroy_region(MrHandle{9});
    }
}

TEST_F(Keys, ADestroyedRegionsKeyStaysInvalidWhenItsSlotIsReused) {
    b.transport.destroy_region(target.handle);
    const roce::RegionSpec everything{.kind = roce::RegionKind::physical, .access = rights::all};
    while (raw(b.transport.create_region(target.handle, everything).value.local) >> 8 != raw(target.key) >> 8)
        b.transport.destroy_region(target.handle);
    EXPECT_EQ(write_through(target.key, 0), "REM_ACCESS_ERR rkey-unknown");
}

TEST_F(Keys, ARegionNeedsPagesForAllItsBytes) {
    const roce::RegionSpec spec{.length = 4096, .first_byte_offset = 1, .pages = {BusAddress{0}}};
    EXPECT_EQ(b.transport.create_region(MrHandle{9}, spec).error, Error::invalid);
}

TEST_F(Keys, DeregistrationInMidMessageStopsTheWrite) {
    post(Opcode::write, 60'000);
    run(2us);
    b.transport.destroy_region(target.handle);
    run();
    EXPECT_EQ(results(a.sends), "1:REM_ACCESS_ERR");
    EXPECT_EQ(rules(b), "rkey-unknown");
    EXPECT_EQ(b.read(target, 30'000, 30'000), Data(30'000));
}

TEST_F(Keys, ReregistrationChangesRightsDomainAndTranslation) {
    const roce::RegionSpec moved{.address = 0x1000, .length = 100, .first_byte_offset = 0x238, .pages = target.pages};
    ASSERT_EQ(b.transport.change_region(target.handle, {.translation = moved}), Error::none);
    EXPECT_EQ(write_through(target.key, target.address), "REM_ACCESS_ERR rkey-range");
    EXPECT_EQ(write_through(target.key, 0x1000), "ok");
    EXPECT_TRUE(arrived(100));
    b.transport.change_region(target.handle, {.access = rights::remote_read});
    EXPECT_EQ(write_through(target.key, 0x1000), "REM_ACCESS_ERR rkey-rights");
    b.transport.change_region(target.handle, {.pd = PdHandle{4}});
    EXPECT_EQ(write_through(target.key, 0x1000), "REM_ACCESS_ERR rkey-pd");
}

TEST_F(Keys, AFastRegistrationLastsUntilItIsInvalidated) {
    const MemoryKey key = make_fast_region();
    EXPECT_EQ(fast_register(key, 1), "MW_BIND_ERR fast-register-pages");
    EXPECT_EQ(fast_register(key, 3), "MW_BIND_ERR fast-register-pages");
    EXPECT_EQ(fast_register(key), "ok");
    EXPECT_EQ(write_through(key, 0x5238, 5000), "ok");
    EXPECT_TRUE(arrived(5000));
    EXPECT_EQ(fast_register(retagged(key)), "MW_BIND_ERR fast-register-state");
    EXPECT_EQ(invalidate(key), "ok");
    EXPECT_EQ(write_through(key, 0x5238), "REM_ACCESS_ERR rkey-invalidated");
    EXPECT_EQ(fast_register(retagged(key)), "ok");
    EXPECT_EQ(write_through(key, 0x5238), "REM_ACCESS_ERR rkey-unknown");
}

TEST_F(Keys, OnlyTheKernelMayRegisterFast) {
    open({.privileged = false});
    EXPECT_EQ(fast_register(make_fast_region()), "LOC_QP_OP_ERR fast-register-privilege");
}

TEST_F(Keys, ASendWithInvalidateEndsTheKeyAndSaysSo) {
    const MemoryKey key = make_fast_region();
    ASSERT_EQ(fast_register(key), "ok");
    SendRequest send = request(Opcode::send_with_invalidate, 2000);
    send.invalidate_key = key;
    expect_message(1);
    post(send);
    run();
    ASSERT_EQ(results(a.sends), "1:SUCCESS");
    EXPECT_EQ(b.receives.at(0).flags, completion_flags::has_invalidated_key);
    EXPECT_EQ(b.receives.at(0).immediate, raw(key));
    EXPECT_EQ(write_through(key, 0x5238), "REM_ACCESS_ERR rkey-invalidated");
}

TEST_F(Keys, AnOrdinaryRegionCannotBeInvalidated) {
    EXPECT_EQ(invalidate(target.key), "MW_BIND_ERR invalidate-kind");
    SendRequest send = request(Opcode::send_with_invalidate, 8);
    send.invalidate_key = target.key;
    expect_message(1);
    post(send);
    run();
    EXPECT_EQ(results(a.sends) + " " + results(b.receives), "1:REM_INV_REQ_ERR 1:REM_INV_REQ_ERR");
    EXPECT_EQ(rules(b), "invalidate-kind");
}

TEST_F(Keys, AType1WindowOpensPartOfARegionToAnyQpOfItsDomain) {
    const MemoryKey key = make_window(WindowType::type1);
    ASSERT_EQ(bind(key), "ok");
    EXPECT_EQ(write_through(key, target.address + 5001), "REM_ACCESS_ERR rkey-range");
    EXPECT_EQ(write_through(key, target.address + 5000), "ok");
    EXPECT_TRUE(arrived(100, 5000));
    EXPECT_EQ(invalidate(key), "MW_BIND_ERR invalidate-kind");
    EXPECT_EQ(b.transport.destroy_region(target.handle), Error::busy);
    EXPECT_EQ(b.transport.change_region(target.handle, {}), Error::busy);
    EXPECT_EQ(bind(retagged(key), 0), "ok");
    EXPECT_EQ(b.transport.destroy_region(target.handle), Error::none);
}

TEST_F(Keys, AType2WindowServesOnlyTheQpThatBoundIt) {
    const MemoryKey key = make_window(WindowType::type2);
    ASSERT_EQ(bind(key, 100, rights::remote_write | rights::zero_based), "ok");
    EXPECT_EQ(write_through(key, 0), "ok");
    EXPECT_TRUE(arrived(100, 5000));
    EXPECT_EQ(bind(retagged(key)), "MW_BIND_ERR bind-state");
    EXPECT_EQ(write_through(key, 0), "REM_ACCESS_ERR rkey-qp");
    EXPECT_EQ(invalidate(key), "ok");
    EXPECT_EQ(write_through(key, 0), "REM_ACCESS_ERR rkey-invalidated");
}

TEST_F(Keys, KeysOfAnotherDomainOrKindCannotBeBoundRegisteredOrInvalidated) {
    const MemoryKey window = b.transport.create_window(MwHandle{1}, PdHandle{7}, WindowType::type2).value;
    const roce::RegionSpec spec{.pd = PdHandle{7}, .kind = roce::RegionKind::fast_register};
    EXPECT_EQ(fast_register(b.transport.create_region(MrHandle{51}, spec).value.local), "MW_BIND_ERR fast-register-pd");
    EXPECT_EQ(fast_register(target.key), "MW_BIND_ERR fast-register-key");
    EXPECT_EQ(bind(window), "MW_BIND_ERR bind-pd");
    EXPECT_EQ(invalidate(window), "MW_BIND_ERR invalidate-pd");
    EXPECT_EQ(invalidate(retagged(window)), "MW_BIND_ERR invalidate-key");
    b.transport.destroy_region(target.handle);
    EXPECT_EQ(bind(make_window(WindowType::type1)), "MW_BIND_ERR bind-region");
}

TEST_F(Keys, ARegionUnderAWindowCannotBeInvalidated) {
    const MemoryKey region = make_fast_region();
    ASSERT_EQ(fast_register(region), "ok");
    const KeyBinding binding{make_window(WindowType::type1), region, 0x5238, 100, rights::remote_read};
    ASSERT_EQ(at_b({.opcode = Opcode::bind_window, .binding = binding}), "ok");
    EXPECT_EQ(invalidate(region), "MW_BIND_ERR invalidate-busy");
    b.transport.destroy_window(MwHandle{0});
    EXPECT_EQ(invalidate(region), "ok");
}

TEST_F(Keys, ALocalInvalidateWaitsForARetryThatStillNeedsTheKey) {
    const MemoryKey key = make_fast_region();
    ASSERT_EQ(fast_register(key), "ok");
    const Sge from{0x5238, 100, key};
    lose(roce::Operation::write_only);
    b.post(qb, {1, Opcode::write, send_flags::signalled, {&from, 1}, {}, source.address, source.key});
    b.post(qb, {.id = 2, .opcode = Opcode::local_invalidate, .invalidate_key = key});
    run();
    EXPECT_EQ(results(b.sends), "1:SUCCESS 2:SUCCESS");
}

TEST_F(Keys, AStrayCopyOfAFinishedReadDoesNoHarmAfterDeregistration) {
    post(Opcode::read, 100);
    run();
    b.transport.destroy_region(target.handle);
    b.deliver(now, a.sent.at(0).bytes);
    run();
    EXPECT_EQ(wire(b), "READ_RESPONSE_ONLY:0");
    EXPECT_EQ(b.state(qb), QpState::rts);
}

TEST_F(Keys, ABindMustStayWithinWhatTheRegionAllows) {
    const MemoryKey key = make_window(WindowType::type1);
    EXPECT_EQ(bind(key, buffer_bytes), "MW_BIND_ERR bind-range");
    EXPECT_EQ(bind(target.key), "MW_BIND_ERR bind-key");
    for (const std::uint32_t access : {rights::window_bind, rights::local_write}) {
        b.transport.change_region(target.handle, {.access = access});
        EXPECT_EQ(bind(key), "MW_BIND_ERR bind-rights");
    }
}

} // namespace
} // namespace rnicsim::rig
