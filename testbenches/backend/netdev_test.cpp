#include "fixture.hpp"

#include <rnicsim/device/refusal.hpp>
#include <rnicsim/roce/frame_port.hpp>
#include <rnicsim/verbs/netdev_backend.hpp>

namespace rnicsim::bench {
namespace {

/// Drives the backend as mlx5's firmware does, and stands in for the blocks around it.
class Netdev : public BackendBench {
protected:
    struct Neighbours : Module, adapter::ResultIf, adapter::ReceiveSearchIf, adapter::QpLookupIf, adapter::CacheIf {
        explicit Neighbours(const sc_core::sc_module_name& name) : Module(name) {}
        void complete(const Completion& completion, std::uint32_t, bool) override { completions.push_back(completion); }
        bool complete_with_payload(const Completion&, std::uint32_t, ConstBytes) override { return false; }
        void raise(const AsyncEvent&) override {}
        void diagnose(const Diagnosis& diagnosis) override { Module::diagnose(diagnosis); }
        bool find_receives(adapter::QueueId, std::function<void()>) override { return false; }
        std::uint64_t unfetched_receives(adapter::QueueId) const override { return 0; }
        bool recount_receives(adapter::QueueId, std::function<void()>) override { return false; }
        const device::QpInfo* find(QpHandle) const override { return nullptr; }
        const device::QpInfo* qp_of(const Completion&) override { return nullptr; }
        bool holds(std::uint64_t) override { return true; }
        void fill(std::function<void()> done) override { done(); }

        std::vector<Completion> completions;
    };

    static constexpr PdHandle pd{1};
    static constexpr std::uint64_t base = 4 * GiB;

    void with_backend(const std::function<void(roce::Control&)>& body) {
        ASSERT_TRUE(enter({}));
        bridges::EventLoop outside("outside");
        verbs::SharedPort port(outside, "", 1, "");
        host::Memory memory("memory", {.shareable = true});
        verbs::NetdevBackend made("verbs", port, {}, {});
        net::Mac mac("mac", {});
        Neighbours around("around");
        backend = &made;
        neighbours = &around;
        ram = memory.ram().from(memory.ram().allocate(page_size).value());
        made.use_memory(memory);
        for (auto* cache : {&made.contexts, &made.translations}) cache->bind(around);
        made.results.bind(around);
        made.receives.bind(around);
        made.qps.bind(around);
        mac.link_state.bind(made);
        bind_sockets(*made.sockets().dma, memory.port);
        bind_sockets(*made.sockets().to_mac, mac.sockets().from_engine);
        bind_sockets(mac.sockets().to_engine, *made.sockets().from_mac);
        bind_sockets(mac.sockets().wire_out, mac.sockets().wire_in);
        run([&] {
            EXPECT_NE(made.control().limit({}).features & features::raw_packet, 0);
            made.control().create_pd(pd);
            body(made.control());
            outside.stop();
        });
    }

    MemoryKey create_key(std::uint32_t handle, bool physical, std::uint32_t access, bool valid = true) {
        roce::KeySpec spec{.physical = physical,
                           .page_capacity = 1,
                           .fields = {.valid = valid,
                                      .lowest_byte = 0x42,
                                      .pd = pd,
                                      .changed_rights = rights::all,
                                      .access = access,
                                      .address = base,
                                      .length = page_size}};
        if (!physical) spec.pages = {BusAddress{base}};
        roce::Verdict flaw;
        return backend->control().create_key(MrHandle{handle}, spec, flaw).value;
    }

    Completion post(QpHandle qp, SendRequest request, const Sge& sge) {
        request.sges = {&sge, 1};
        neighbours->completions.clear();
        backend->post_send(qp, request, {}, {});
        wait_until([&] { return !neighbours->completions.empty(); });
        return neighbours->completions.front();
    }

    verbs::NetdevBackend* backend = nullptr;
    Neighbours* neighbours = nullptr;
    Bytes ram;
};

TEST_F(Netdev, APeerReachesAKeyWhoseLowestByteTheDriverChose) {
    with_backend([&](roce::Control& control) {
        const MemoryKey remote = create_key(1, false, rights::local_write | rights::remote_write);
        const MemoryKey local = create_key(2, false, 0);
        EXPECT_EQ(raw(remote) & 0xff, 0x42);
        EXPECT_EQ(raw(local) & 0xff, 0x42);
        EXPECT_THAT(error_of([&] { create_key(3, false, 0, false); }), HasSubstr("keys that a UMR fills"));
        EXPECT_EQ(control.keys_in(pd), 2);

        const QpHandle qp{1};
        control.set_gid(0, GidEntry{ipv4_gid(0x0a000001)});
        QpAttributes attributes{.address = {ipv4_gid(0x0a000001)},
                                .access = rights::remote,
                                .destination_qp =
                                    control.create_qp({.handle = qp, .pd = pd, .capacity = {.inline_bytes = 8}}).value};
        using namespace qp_mask;
        for (const auto& [next, mask] :
             {std::pair{QpState::init, pkey_index | qp_mask::port | qp_mask::access},
              {QpState::rtr, address | path_mtu | destination_qp | receive_psn | max_reads_incoming | min_rnr_timer},
              {QpState::rts, send_psn | timeout | retry_count | rnr_retry | max_reads_outgoing}}) {
            attributes.state = next;
            control.modify_qp(qp, state | mask, attributes);
        }
        ram[0] = 3;
        const std::array<std::uint8_t, 2> prefix{1, 2};
        const SendRequest write{.opcode = Opcode::write,
                                .flags = send_flags::inline_prefix,
                                .inline_data = prefix,
                                .remote_address = base + 100,
                                .remote_key = remote};
        EXPECT_EQ(post(qp, write, {base, 1, local}).status, Status::success);
        EXPECT_THAT(ram.subspan(100, 3), testing::ElementsAre(1, 2, 3));

        control.destroy_region(MrHandle{1});
        ram[100] = 0;
        EXPECT_NE(post(qp, write, {base, 1, local}).status, Status::success);
        EXPECT_EQ(ram[100], 0);
    });
}

TEST_F(Netdev, FramesStayInTheSimulation) {
    with_backend([&](roce::Control& control) {
        const MemoryKey key = create_key(1, true, rights::local_write);
        const QpHandle frames{1};
        const QpNumber number = control.create_qp({.handle = frames, .type = QpType::raw_packet, .pd = pd}).value;
        EXPECT_NE(control.create_qp({.handle = QpHandle{2}, .pd = pd}).value, number);
        control.modify_qp(frames, qp_mask::state, {.state = QpState::rts});
        const Sge room{base + 1000, 1000, key};
        backend->prepare_for_control();
        backend->post_receive(frames, {.sges = {&room, 1}}, {});
        EXPECT_EQ(post(frames, {}, {base, 60, key}).status, Status::success);
        EXPECT_EQ(statistic(*backend, "requests"), 0);
        control.destroy_qp(frames);

        EXPECT_TRUE(control.query_port().active);
        control.frame_port()->set_controls({.enabled = false});
        EXPECT_FALSE(control.query_port().active);
    });
}

} // namespace
} // namespace rnicsim::bench
