/// A faulty verbs program for each rule that the catalogue says `exec` can show. The argument names the rule.
#include "../mlx5/hosts.hpp"

#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include <sys/mman.h>
#include <unistd.h>

namespace check {
namespace {

constexpr unsigned all_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
constexpr std::uint32_t no_key = 0x123400;

std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Nothing that is made here is destroyed: the process ends first.
struct Stage {
    static ibv_qp* qp_of(const Host& host, ibv_qp_type type = IBV_QPT_RC, ibv_srq* srq = nullptr) {
        ibv_cq* cq = host.cq.get();
        return host.make_qp({.send_cq = cq, .recv_cq = cq, .srq = srq, .cap = {256, 16, 2, 1}, .qp_type = type})
            .release();
    }
    static ibv_mr* region_of(Host& host, unsigned access, ibv_pd* pd = nullptr) {
        return ibv_reg_mr(pd != nullptr ? pd : host.device.pd.get(), host.memory.data(), host.memory.size(), access);
    }
    static ibv_pd* other_pd(const Host& host) { return ibv_alloc_pd(host.device.context.get()); }
    static ibv_mw* window_of(const Host& host) { return ibv_alloc_mw(host.device.pd.get(), IBV_MW_TYPE_2); }
    static void move(ibv_qp* qp, ibv_qp_attr to, int mask = 0) { ibv_modify_qp(qp, &to, IBV_QP_STATE | mask); }
    ibv_srq* make_srq(std::uint32_t sges = 1) const {
        ibv_srq_init_attr size{.attr = {4, sges}};
        return ibv_create_srq(a.device.pd.get(), &size);
    }

    void join(const Change& here = {}, const Change& there = {}) {
        if (std::exchange(joined, true)) return;
        connect(from, b, to->qp_num, here);
        connect(to, a, from->qp_num, there);
    }
    void send(ibv_sge sge, const ibv_send_wr& request = {.opcode = IBV_WR_SEND}) {
        join();
        post_send(from, sge, request);
        usleep(50);
    }
    void send_with(std::uint32_t key, ibv_wr_opcode opcode = IBV_WR_SEND) {
        send({address_of(a.memory.data()), 8, key}, {.opcode = opcode});
    }
    void access(ibv_wr_opcode opcode, std::uint32_t key, std::uint64_t offset = 0, std::uint32_t length = 8) {
        send(a.sge(0, length), {.opcode = opcode, .wr = {.rdma = {address_of(b.memory.data()) + offset, key}}});
    }
    static std::uint32_t bind_on(ibv_qp* qp, ibv_mw* window, ibv_mr* region, std::uint64_t length = 8) {
        ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
        request.bind_mw = {
            window, ibv_inc_rkey(window->rkey), {region, address_of(region->addr), length, IBV_ACCESS_REMOTE_WRITE}};
        ibv_send_wr* refused = nullptr;
        succeed(ibv_post_send(qp, &request, &refused), "binding");
        usleep(50);
        return request.bind_mw.rkey;
    }
    void bind(ibv_mw* window, ibv_mr* region = nullptr, std::uint64_t length = 8) {
        join();
        bind_on(from, window, region != nullptr ? region : bindable, length);
    }
    /// The key of a window that the second host has bound through another QP than `to`.
    std::uint32_t window_of_other_qp() {
        ibv_qp* binder = qp_of(b);
        connect(binder, b, binder->qp_num);
        return bind_on(binder, window_of(b), region_of(b, all_rights | IBV_ACCESS_MW_BIND));
    }
    void invalidate(std::uint32_t key, ibv_wr_opcode opcode = IBV_WR_LOCAL_INV) {
        send(a.sge(0, 0), {.opcode = opcode, .invalidate_rkey = key});
    }

    static ibv_qp* datagram_qp(const Host& host) {
        ibv_qp* qp = qp_of(host, IBV_QPT_UD);
        move(qp, {.qp_state = IBV_QPS_INIT, .qkey = 1, .port_num = 1}, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
        move(qp, {IBV_QPS_RTR});
        move(qp, {IBV_QPS_RTS}, IBV_QP_SQ_PSN);
        return qp;
    }
    void send_datagram(std::uint32_t length, std::uint32_t qkey, std::uint32_t source_gid = 1) const {
        ibv_ah_attr path{.grh = {.dgid = b.device.gid, .sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
        mlx5dv_ah direct{};
        mlx5dv_obj object{.ah = {ibv_create_ah(a.device.pd.get(), &path), &direct}};
        succeed(mlx5dv_init_obj(&object, MLX5DV_OBJ_AH), "mlx5dv_init_obj");
        direct.av->grh_gid_fl = htobe32(source_gid << 20);
        post_send(datagram_qp(a), a.sge(0, length),
                  {.opcode = IBV_WR_SEND, .wr = {.ud = {object.ah.in, datagram_qp(b)->qp_num, qkey}}});
    }

    // Going behind the provider's back.
    std::uint32_t* words() const { return static_cast<std::uint32_t*>(open_directly<mlx5dv_qp>(from).sq.buf); }
    void ring(std::uint32_t qp, std::uint16_t index = 0, std::uint8_t segments = 1) const {
        const std::uint64_t head = htobe64(std::uint64_t{index} << 40 | qp << 8 | segments);
        *static_cast<volatile std::uint64_t*>(open_directly<mlx5dv_qp>(from).bf.reg) = head;
    }
    void write_descriptor(std::uint8_t opcode, std::uint8_t segments, std::uint32_t fifth_word = 0) const {
        mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(words()), 0, opcode, 0, from->qp_num, 0, segments, 0,
                            0);
        words()[4] = htobe32(fifth_word);
    }
    void post_raw(std::uint8_t opcode, std::uint8_t segments, std::uint32_t fifth_word = 0) {
        join();
        write_descriptor(opcode, segments, fifth_word);
        ring(from->qp_num, 0, segments);
    }
    void post_without_doorbell() {
        join();
        write_descriptor(MLX5_OPCODE_NOP, 1);
        open_directly<mlx5dv_qp>(from).dbrec[MLX5_SND_DBR] = htobe32(1);
    }
    /// Leaves a completion in a CQ that is not armed, and returns that CQ's channel.
    ibv_comp_channel* complete_unarmed() {
        ibv_comp_channel* channel = ibv_create_comp_channel(a.device.context.get());
        ibv_cq* cq = ibv_create_cq(channel->context, 16, nullptr, channel, 0);
        from = a.make_qp({.send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC}).release();
        access(IBV_WR_RDMA_WRITE, rkey);
        return channel;
    }
    static void await_event(ibv_comp_channel* channel) {
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        ibv_get_cq_event(channel, &cq, &context);
    }
    static ibv_mr* unmapped_region(const Host& host) {
        void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ibv_mr* region = ibv_reg_mr(host.device.pd.get(), page, 4096, all_rights);
        munmap(page, 4096);
        return region;
    }

    Host a{"rnic0"};
    Host b{"rnic1"};
    ibv_qp* from = qp_of(a);
    ibv_qp* to = qp_of(b);
    ibv_mr* bindable = region_of(a, all_rights | IBV_ACCESS_MW_BIND);
    std::uint32_t rkey = b.region->rkey;
    bool joined = false;
};

constexpr int for_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
const ibv_gid group{{0xff, 1}};
const auto with_mtu = [](ibv_mtu mtu) { return [mtu](ibv_qp_attr& qp) { qp.path_mtu = mtu; }; };
const auto with_atomics = [](ibv_qp_attr& qp) { qp.qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC; };

// clang-format off
const std::map<std::string, void (*)(Stage&)> faulty_programs{
    {"command-field", [](Stage& s) { ibv_alloc_mw(s.a.device.pd.get(), static_cast<ibv_mw_type>(3)); }},
    {"gid-unbound", [](Stage& s) { s.send_datagram(8, 1, 9); }},
    {"feature-not-offered", [](Stage& s) { ibv_srq_attr size{8};
                                           ibv_modify_srq(s.make_srq(), &size, IBV_SRQ_MAX_WR); }},
    {"size-limit", [](Stage& s) { s.make_srq(s.a.device.attributes.max_srq_sge + 1); }},
    {"resource-limit", [](Stage& s) { while (Stage::other_pd(s.a) != nullptr) {} }},
    {"mr-range", [](Stage& s) { ibv_reg_mr_iova(s.a.device.pd.get(), s.a.memory.data(), 8192,
                                                address_of(s.a.memory.data()) | ~0xfffULL, 0); }},
    {"mr-access", [](Stage& s) { Stage::region_of(s.a, IBV_ACCESS_REMOTE_WRITE); }},
    {"pd-in-use", [](Stage& s) { ibv_dealloc_pd(s.a.device.pd.get()); }},
    {"cq-in-use", [](Stage& s) { ibv_destroy_cq(s.a.cq.get()); }},
    {"srq-in-use", [](Stage& s) { ibv_destroy_srq(Stage::qp_of(s.a, IBV_QPT_RC, s.make_srq())->srq); }},
    {"qp-transition", [](Stage& s) { Stage::move(s.from, {IBV_QPS_RTS}); }},
    {"qp-attribute-missing", [](Stage& s) { Stage::move(s.from, {IBV_QPS_INIT}); }},
    {"qp-attribute-forbidden", [](Stage& s) { Stage::move(s.from, {IBV_QPS_RESET}, IBV_QP_QKEY); }},
    {"qp-attribute-range", [](Stage& s) { Stage::move(s.from, {.qp_state = IBV_QPS_INIT, .port_num = 2}, for_init); }},
    {"static-rate", [](Stage& s) { ibv_ah_attr path{{s.b.device.gid, 0, 1}, 0, 0, 0, 1, 1, 1};
                                   ibv_create_ah(s.a.device.pd.get(), &path); }},
    {"mr-in-use", [](Stage& s) { s.bind(Stage::window_of(s.a)); ibv_dereg_mr(s.bindable); }},
    {"qp-in-use", [](Stage& s) { ibv_qp* qp = Stage::datagram_qp(s.a); ibv_attach_mcast(qp, &group, 0);
                                 ibv_destroy_qp(qp); }},
    {"multicast-group", [](Stage& s) { ibv_attach_mcast(s.from, &group, 0); }},

    {"doorbell-format", [](Stage& s) { s.ring(s.from->qp_num, 0, 0); }},
    {"doorbell-unknown-queue", [](Stage& s) { s.ring(999); }},
    {"doorbell-wrong-context", [](Stage& s) { s.ring(Stage::qp_of(*new Host("rnic0"))->qp_num); }},
    {"doorbell-early", [](Stage& s) { s.join(); s.ring(s.from->qp_num); s.write_descriptor(MLX5_OPCODE_NOP, 1); }},
    {"producer-index", [](Stage& s) { s.ring(s.from->qp_num, 30000); }},
    {"consumer-index", [](Stage& s) { const auto cq = open_directly<mlx5dv_cq>(s.a.cq.get());
                                      static_cast<volatile std::uint64_t*>(cq.cq_uar)[MLX5_CQ_DOORBELL / 8] =
                                          htobe64(5ULL << 32 | cq.cqn); }},
    {"cq-overrun", [](Stage& s) { for (int i = 0; i <= s.a.cq->cqe + 1; ++i) s.access(IBV_WR_RDMA_WRITE, s.rkey); }},
    {"dma-unmapped", [](Stage& s) { s.join(); munmap(reinterpret_cast<void*>(address_of(s.words()) & ~0xfffULL), 4096);
                                    s.ring(s.from->qp_num); }},
    {"dma-read", [](Stage& s) { s.join(); ibv_mr* gone = Stage::unmapped_region(s.a);
                                s.send({address_of(gone->addr), 8, gone->lkey}); }},
    {"page-freed", [](Stage& s) { s.join(); ibv_mr* gone = Stage::unmapped_region(s.b);
                                  s.send(s.a.sge(0, 8), {.wr = {.rdma = {address_of(gone->addr), gone->rkey}}}); }},

    {"descriptor-changed", [](Stage& s) { s.send(s.a.sge(0, 8)); ++s.words()[7];
                                          post_receive(ibv_post_recv, s.to, s.b.sge(0, 8)); }},
    {"descriptor-opcode", [](Stage& s) { s.post_raw(0x77, 1); }},
    {"sge-count", [](Stage& s) { s.post_raw(MLX5_OPCODE_SEND, 20); }},
    {"descriptor-size", [](Stage& s) { s.post_raw(MLX5_OPCODE_RDMA_WRITE, 1); }},
    {"inline-size", [](Stage& s) { s.post_raw(MLX5_OPCODE_SEND, 2, MLX5_INLINE_SEG | 100); }},
    {"inline-length", [](Stage& s) { s.post_raw(MLX5_OPCODE_SEND, 63, MLX5_INLINE_SEG | 980); }},
    {"send-before-rts", [](Stage& s) { s.joined = true; s.post_raw(MLX5_OPCODE_SEND, 1); }},
    {"receive-in-reset", [](Stage& s) { s.from->state = IBV_QPS_INIT;
                                        post_receive(ibv_post_recv, s.from, s.a.sge(0, 8)); }},
    {"opcode-for-qp-type", [](Stage& s) { s.from = Stage::datagram_qp(s.a); s.joined = true;
                                          s.post_raw(MLX5_OPCODE_RDMA_READ, 4); }},
    {"message-length", [](Stage& s) { s.words()[8] = htobe32(0x7fffffff); s.post_raw(MLX5_OPCODE_SEND, 3, 2); }},
    {"datagram-length", [](Stage& s) { s.send_datagram(4097, 1); }},
    {"atomic-length", [](Stage& s) { s.words()[12] = htobe32(4); s.post_raw(MLX5_OPCODE_ATOMIC_FA, 4); }},
    {"atomic-alignment", [](Stage& s) { s.join({}, with_atomics); s.access(IBV_WR_ATOMIC_FETCH_AND_ADD, s.rkey, 4); }},
    {"read-depth", [](Stage& s) { s.join([](ibv_qp_attr& qp) { qp.max_rd_atomic = 0; });
                                  s.access(IBV_WR_RDMA_READ, s.rkey); }},
    {"gid-family", [](Stage& s) { s.send_datagram(8, 1, 0); }},

    {"receiver-not-ready", [](Stage& s) { s.join([](ibv_qp_attr& qp) { qp.rnr_retry = 0; }); s.send(s.a.sge(0, 8)); }},
    {"receive-length", [](Stage& s) { s.join(); post_receive(ibv_post_recv, s.to, s.b.sge(0, 4));
                                      s.send(s.a.sge(0, 8)); }},
    {"qp-rights", [](Stage& s) { s.join({}, with_atomics); s.access(IBV_WR_RDMA_READ, s.rkey); }},
    {"responder-depth", [](Stage& s) { s.join({}, [](ibv_qp_attr& qp) { qp.max_dest_rd_atomic = 0; });
                                       s.access(IBV_WR_RDMA_READ, s.rkey); }},
    {"qkey-mismatch", [](Stage& s) { s.send_datagram(8, 2); }},
    {"request-opcode", [](Stage& s) { s.join({}, [](ibv_qp_attr& qp) { qp.rq_psn = 1; });
                                      s.access(IBV_WR_RDMA_WRITE, s.rkey, 0, 2048); }},
    {"response-opcode", [](Stage& s) { ibv_qp* other = Stage::qp_of(s.a); connect(other, s.b, 999);
                                       post_send(other, s.a.sge(0, 8));
                                       s.join({}, [&](ibv_qp_attr& qp) { qp.dest_qp_num = other->qp_num; });
                                       s.access(IBV_WR_RDMA_READ, s.rkey); }},
    {"request-length", [](Stage& s) { s.join({}, with_mtu(IBV_MTU_256));
                                      s.access(IBV_WR_RDMA_WRITE, s.rkey, 0, 512); }},
    {"response-length", [](Stage& s) { s.join({}, with_mtu(IBV_MTU_256));
                                       s.access(IBV_WR_RDMA_READ, s.rkey, 0, 2048); }},

    {"lkey-unknown", [](Stage& s) { s.send_with(no_key); }},
    {"lkey-pd", [](Stage& s) { s.send_with(Stage::region_of(s.a, 0, Stage::other_pd(s.a))->lkey); }},
    {"lkey-rights", [](Stage& s) { s.send_with(Stage::region_of(s.a, 0)->lkey, IBV_WR_RDMA_READ); }},
    {"lkey-range", [](Stage& s) { s.send(s.a.sge(16380, 8)); }},
    {"rkey-unknown", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, no_key); }},
    {"rkey-pd", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, Stage::region_of(s.b, all_rights,
                                   Stage::other_pd(s.b))->rkey); }},
    {"rkey-rights", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, Stage::region_of(s.b, 0)->rkey); }},
    {"rkey-range", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, s.rkey, 16380); }},
    {"rkey-invalidated", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, Stage::window_of(s.b)->rkey); }},
    {"rkey-qp", [](Stage& s) { s.access(IBV_WR_RDMA_WRITE, s.window_of_other_qp()); }},
    {"invalidate-qp", [](Stage& s) { s.join(); post_receive(ibv_post_recv, s.to, s.b.sge(0, 8));
                                     s.invalidate(s.window_of_other_qp(), IBV_WR_SEND_WITH_INV); }},
    {"invalidate-key", [](Stage& s) { s.invalidate(no_key); }},
    {"invalidate-kind", [](Stage& s) { s.invalidate(s.a.region->lkey); }},
    {"invalidate-pd", [](Stage& s) { s.invalidate(ibv_alloc_mw(Stage::other_pd(s.a), IBV_MW_TYPE_2)->rkey); }},
    {"bind-key", [](Stage& s) { ibv_mw* window = Stage::window_of(s.a); window->rkey = no_key; s.bind(window); }},
    {"bind-region", [](Stage& s) { s.bindable->lkey = no_key; s.bind(Stage::window_of(s.a)); }},
    {"bind-pd", [](Stage& s) { ibv_mw* window = ibv_alloc_mw(Stage::other_pd(s.a), IBV_MW_TYPE_2);
                               window->pd = s.bindable->pd; s.bind(window); }},
    {"bind-rights", [](Stage& s) { s.bind(Stage::window_of(s.a), s.a.region.get()); }},
    {"bind-range", [](Stage& s) { s.bind(Stage::window_of(s.a), nullptr, 20000); }},
    {"bind-state", [](Stage& s) { ibv_mw* window = Stage::window_of(s.a); s.bind(window); s.bind(window); }},

    {"doorbell-missing", [](Stage& s) { s.post_without_doorbell(); poll(s.a.cq.get(), std::chrono::hours(1)); }},
    {"cq-unpolled", [](Stage& s) { std::thread(Stage::await_event, s.complete_unarmed()).join(); }},
    // No rule: these are only slow, or idle.
    {"stop-before-doorbell", [](Stage& s) { s.post_without_doorbell(); raise(SIGSTOP); s.ring(s.from->qp_num); }},
    {"sleep-beside-waiter", [](Stage& s) { std::thread(Stage::await_event, s.complete_unarmed()).detach();
                                           sleep(3600); }},
    {"await-another-cq", [](Stage& s) { ibv_comp_channel* channel = s.complete_unarmed();
                                        ibv_req_notify_cq(ibv_create_cq(channel->context, 16, nullptr, channel, 0), 0);
                                        Stage::await_event(channel); }},

    {"doorbell-alone", [](Stage& s) { s.join(); s.ring(s.from->qp_num); }},
    // No rule: these wait for a receive request that never comes.
    {"poll-for-ever", [](Stage& s) { s.send(s.a.sge(0, 8)); poll(s.a.cq.get(), std::chrono::hours(1)); }},
    {"block-for-ever", [](Stage& s) { s.join([](ibv_qp_attr& qp) { qp.timeout = 0; qp.dest_qp_num = 999; });
                                      s.send(s.a.sge(0, 8)); puts("posted"); fflush(stdout); pause(); }},
};
// clang-format on

} // namespace
} // namespace check

int main(int argc, char** argv) try {
    const auto program = check::faulty_programs.find(argc == 2 ? argv[1] : "");
    check::expect(program != check::faulty_programs.end(), "give the name of a rule");
    static auto* const stage = new check::Stage;
    program->second(*stage);
    usleep(1000);
    std::puts("finished");
    return 0;
} catch (const check::Failure& failure) {
    std::fprintf(stderr, "faulty_program: %s\n", failure.what());
    return 1;
}
