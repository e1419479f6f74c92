#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/adapter/roce_engine.hpp>

namespace rnicsim::adapter {
namespace {

struct RecordingHost : ResultIf, ReceiveSearchIf, QpLookupIf {
    void complete(const Completion& completion, std::uint32_t, bool) override { completions.push_back(completion); }
    void raise(const AsyncEvent&) override {}
    void diagnose(const Diagnosis&) override {}
    bool complete_with_payload(const Completion&, std::uint32_t, ConstBytes) override { return false; }
    std::uint64_t unfetched_receives(QueueId) const override { return 0; }
    bool recount_receives(QueueId, std::function<void()>) override { return false; }
    const QpInfo* find(QpHandle) const override { return &info; }
    const QpInfo* qp_of(const Completion&) override { return &info; }
    bool find_receives(QueueId, std::function<void()> done) override {
        search = std::move(done);
        return true;
    }

    QpInfo info;
    std::vector<Completion> completions;
    std::function<void()> search;
};

/// One UD QP with a key to all memory. What the engine sends can be fed back to it.
class RoceEngineBench : public bench::Bench {
protected:
    static constexpr QpHandle qp{1};
    static constexpr MacAddress own_mac{2, 0, 0, 0, 0, 1};
    static constexpr MacAddress other_mac{2, 0, 0, 0, 0, 2};

    RoceEngineBench() {
        const Backend::Sockets sockets = engine.sockets();
        memory.socket.bind(*sockets.dma);
        transmitter.socket.bind(*sockets.to_mac);
        receiver.socket.bind(*sockets.from_mac);
        engine.results.bind(host);
        engine.receives.bind(host);
        engine.qps.bind(host);
        engine.contexts.bind(cache);
        engine.translations.bind(cache);
        memory.latency = 2us;

        roce::Control& control = engine.control();
        control.limit({});
        become(own_mac, 1);
        control.create_pd(PdHandle{1});
        key = control.create_region(MrHandle{1}, {PdHandle{1}, roce::RegionKind::physical, rights::local_write})
                  .value.local;
        number = control.create_qp({.handle = qp, .type = QpType::ud, .pd = PdHandle{1}}).value;
        for (const QpState state : {QpState::init, QpState::rtr, QpState::rts}) {
            control.modify_qp(qp, qp_mask::state | qp_mask::qkey, {.qkey = 5, .state = state});
        }
    }

    void become(const MacAddress& mac, std::uint32_t address) {
        engine.set_mac(mac);
        engine.control().set_gid(0, GidEntry{ipv4_gid(0x0a000000 + address)});
    }
    void send(std::uint32_t length) {
        const Sge sge{0x1000, length, key};
        engine.post_send(qp, {.sges = {&sge, 1}, .datagram = {{ipv4_gid(0x0a000002), 0, other_mac}, number, 5}}, {},
                         {});
    }

    RecordingHost host;
    ContextCache cache{"cache", {}};
    RoceEngine engine{"engine", {}, {}};
    bench::Target memory{"memory"};
    bench::Target transmitter{"transmitter"};
    bench::Initiator receiver{"receiver"};
    MemoryKey key{};
    QpNumber number{};
    const std::vector<Completion>& completions = host.completions;
    const std::function<void()>& search = host.search;
};

BENCH(RoceEngineBench, SendsAFrameWhenItsPayloadHasBeenRead) {
    memory.poke(0x1000, bytes_of(0xfeedf00dU));
    send(4);
    settle();
    ASSERT_EQ(transmitter.requests.size(), 1);
    EXPECT_EQ(transmitter.requests[0].at, 2us + 6ns + 150ns);
    roce::Packet packet;
    ASSERT_EQ(roce::parse_frame(transmitter.requests[0].data, packet), roce::FrameFault::none);
    EXPECT_EQ(load<std::uint32_t>(packet.payload.data()), 0xfeedf00d);
}

BENCH(RoceEngineBench, SendsNothingIfThePayloadCannotBeRead) {
    memory.status = tlm::TLM_ADDRESS_ERROR_RESPONSE;
    send(4);
    settle();
    EXPECT_THAT(transmitter.requests, testing::IsEmpty());
    EXPECT_NE(completions.at(0).status, Status::success);
}

BENCH_AT(RoceEngineBench, FetchesOnlyAWindowAheadOfAStalledMac) {
    transmitter.holding = true;
    for (int i = 0; i < 20; ++i) send(4096);
    settle();
    EXPECT_EQ(transmitter.requests.size(), 8) << "2.5 us at 100 Gb/s";
    transmitter.release();
    settle();
    EXPECT_EQ(transmitter.requests.size(), 20);
}

BENCH(RoceEngineBench, HoldsAPacketWhileItsReceiveRequestIsBeingFetched) {
    send(4);
    settle();
    become(other_mac, 2);
    receiver.post_write(0, transmitter.requests.at(0).data);
    settle();
    ASSERT_TRUE(search);
    EXPECT_EQ(completions.size(), 1);

    const Sge sge{0x8000, 100, key};
    engine.post_receive(qp, {77, {&sge, 1}}, {});
    search();
    settle();
    EXPECT_EQ(completions.at(1).id, 77);
    EXPECT_EQ(completions.at(1).length, 44);
}

} // namespace
} // namespace rnicsim::adapter
