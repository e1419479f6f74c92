/// Direct verbs, completion entries and the core clock.
#include "fixture.hpp"

#include <rnicsim/abi/mlx5.hpp>

#include <csignal>

#include <sys/mman.h>

namespace check {
namespace {

namespace ours = rnicsim::mlx5;
using rnicsim::Opcode;

#define SAME_FIELD(Ours, our_field, theirs, their_field)                                                               \
    static_assert(sizeof(ours::Ours) == sizeof(theirs) &&                                                              \
                  offsetof(ours::Ours, our_field) == offsetof(theirs, their_field))
SAME_FIELD(ControlSegment, flags, mlx5_wqe_ctrl_seg, fm_ce_se);
SAME_FIELD(ControlSegment, immediate, mlx5_wqe_ctrl_seg, imm);
SAME_FIELD(RemoteSegment, key, mlx5_wqe_raddr_seg, rkey);
SAME_FIELD(AtomicSegment, compare, mlx5_wqe_atomic_seg, compare);
SAME_FIELD(DataSegment, key, mlx5_wqe_data_seg, lkey);
SAME_FIELD(DatagramSegment, qp, mlx5_wqe_av, dqp_dct);
SAME_FIELD(DatagramSegment, mac, mlx5_wqe_av, rmac);
SAME_FIELD(DatagramSegment, gid_index_and_flow, mlx5_wqe_av, grh_gid_fl);
SAME_FIELD(UmrSegment, mask, mlx5_wqe_umr_ctrl_seg, mkey_mask);
SAME_FIELD(KeyContext, qp_and_key, mlx5_wqe_mkey_context_seg, qpn_mkey);
SAME_FIELD(KeyContext, length, mlx5_wqe_mkey_context_seg, len);
SAME_FIELD(LinkSegment, next, mlx5_wqe_srq_next_seg, next_wqe_index);
SAME_FIELD(CompletionEntry, flags_and_source_qp, mlx5_cqe64, flags_rqpn);
SAME_FIELD(CompletionEntry, vlan_tag, mlx5_cqe64, vlan_info);
SAME_FIELD(CompletionEntry, user_index, mlx5_cqe64, srqn_uidx);
SAME_FIELD(CompletionEntry, length, mlx5_cqe64, byte_cnt);
SAME_FIELD(CompletionEntry, timestamp, mlx5_cqe64, timestamp);
SAME_FIELD(CompletionEntry, index, mlx5_cqe64, wqe_counter);
static_assert(offsetof(ours::CompletionEntry, timestamp) + 7 == offsetof(mlx5_err_cqe, syndrome));
static_assert(offsetof(ours::EthernetSegment, header) == offsetof(mlx5_wqe_eth_seg, inline_hdr_start));
static_assert(ours::code_of(Opcode::read) == MLX5_OPCODE_RDMA_READ && ours::send_opcode::umr == MLX5_OPCODE_UMR);
static_assert(ours::uar::cq_doorbell == MLX5_CQ_DOORBELL && ours::DataSegment::end_of_list == MLX5_INVALID_LKEY);

class Direct : public TwoMlx5Hosts {
protected:
    Owned<ibv_qp> from = a.make_qp(IBV_QPT_RC);
    Owned<ibv_qp> to = b.make_qp(IBV_QPT_RC);

    void SetUp() override { join(from.get(), to.get()); }
};

TEST_F(Direct, TheDeviceSaysThatCompletionsAreVersion1AndRefusesDevx) {
    mlx5dv_context device{};
    ASSERT_EQ(mlx5dv_query_device(a.device.context.get(), &device), 0);
    EXPECT_EQ(device.flags, MLX5DV_CONTEXT_FLAGS_CQE_V1);
    mlx5dv_context_attr devx{.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    EXPECT_EQ(mlx5dv_open_device(a.device.context->device, &devx), nullptr);
    EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST_F(Direct, ACqThatIgnoresOverrunsTakesMoreCompletionsThanItHolds) {
    ibv_cq_init_attr_ex wanted{
        .cqe = 3, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};
    const auto cq =
        own(ibv_cq_ex_to_cq(ibv_create_cq_ex(a.device.context.get(), &wanted)), ibv_destroy_cq, "ibv_create_cq_ex");
    const auto here =
        a.make_qp({.send_cq = cq.get(), .recv_cq = cq.get(), .cap = {16, 1, 1, 1}, .qp_type = IBV_QPT_RC});
    const auto there = b.make_qp(IBV_QPT_RC);
    join(here.get(), there.get());
    for (int i = 0; i < 10; ++i) post_send(here.get(), a.sge(0, 0), {.opcode = IBV_WR_RDMA_WRITE});
    usleep(50);
    const auto* entries = static_cast<const mlx5_cqe64*>(open_directly<mlx5dv_cq>(cq.get()).buf);
    const std::size_t step = open_directly<mlx5dv_cq>(cq.get()).cqe_size / sizeof(mlx5_cqe64);
    for (const int index : {6, 7, 8, 9}) EXPECT_EQ(be16toh(entries[(index % 4 + 1) * step - 1].wqe_counter), index);
    EXPECT_EQ(ibv_req_notify_cq(cq.get(), 0), 0);
    usleep(50);
    ibv_qp_attr state{};
    ibv_qp_init_attr unused{};
    ibv_query_qp(here.get(), &state, IBV_QP_STATE, &unused);
    EXPECT_EQ(state.qp_state, IBV_QPS_RTS);
}

// The C library picks its widest stores, and does not make them in order.
TEST_F(Direct, MemcpyPushesADescriptorForTheCostOfOneFence) {
    const auto qp = open_directly<mlx5dv_qp>(from.get());
    std::uint16_t index = 0;
    for (const std::uint32_t blocks : {1, 2}) {
        auto* descriptor = static_cast<std::uint8_t*>(qp.sq.buf) + 64 * index;
        const std::uint32_t length = 64 * blocks - 20;
        mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(descriptor), index, MLX5_OPCODE_SEND, 0, from->qp_num,
                            0, 4 * blocks, 0, 0);
        reinterpret_cast<mlx5_wqe_inl_data_seg*>(descriptor + 16)->byte_count = htobe32(MLX5_INLINE_SEG | length);
        std::copy_n(&a.memory[blocks], length, descriptor + 20);
        post_receive(ibv_post_recv, to.get(), b.sge(0, 256));
        qp.dbrec[MLX5_SND_DBR] = htobe32(index += blocks);

        const volatile std::size_t size = 64 * blocks;
        const auto start = std::chrono::steady_clock::now();
        std::memcpy(qp.bf.reg, descriptor, size);
        __builtin_ia32_sfence();
        // cpu.post_call, cpu.post_request, cpu.mmio_write, cpu.combined_line and cpu.clock_read.
        EXPECT_EQ((std::chrono::steady_clock::now() - start).count(), 25 + 15 + 40 + 20 * (blocks - 1) + 8);
        EXPECT_EQ(take(b.cq.get()).byte_len, length);
        EXPECT_TRUE(arrived(blocks, 0, length));
    }
}

TEST_F(Direct, AFaultInTheMiddleOfAPushReachesTheProgram) {
    const auto qp = open_directly<mlx5dv_qp>(from.get());
    auto* descriptor = static_cast<std::uint8_t*>(qp.sq.buf);
    mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(descriptor), 0, MLX5_OPCODE_SEND, 0, from->qp_num, 0, 4, 0,
                        0);
    reinterpret_cast<mlx5_wqe_inl_data_seg*>(descriptor + 16)->byte_count = htobe32(MLX5_INLINE_SEG | 44);
    std::copy_n(a.memory.begin(), 44, descriptor + 20);
    post_receive(ibv_post_recv, to.get(), b.sge(0, 256));
    qp.dbrec[MLX5_SND_DBR] = htobe32(1);

    // The copy's second half is on a page that the handler opens.
    static std::uint8_t* pages = nullptr;
    static volatile std::sig_atomic_t has_faulted = 0;
    pages = static_cast<std::uint8_t*>(mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::copy_n(descriptor, 64, pages + 4096 - 32);
    mprotect(pages + 4096, 4096, PROT_NONE);
    signal(SIGSEGV, [](int) { has_faulted = mprotect(pages + 4096, 4096, PROT_READ) == 0 ? 1 : 0; });
    asm volatile(".irp at, 0, 8, 16, 24, 32, 40, 48, 56; mov \\at(%1), %%rax; mov %%rax, \\at(%0); .endr; sfence"
                 :
                 : "r"(qp.bf.reg), "r"(pages + 4096 - 32)
                 : "rax", "memory");
    signal(SIGSEGV, SIG_DFL);
    munmap(pages, 8192);
    EXPECT_EQ(has_faulted, 1);
    EXPECT_EQ(take(b.cq.get()).byte_len, 44);
    EXPECT_TRUE(arrived(0, 0, 44));
}

TEST_F(Direct, AProgramWritesItsOwnDescriptorWithAnInlineHeaderAndAPointer) {
    const auto qp = open_directly<mlx5dv_qp>(from.get());
    auto* descriptor = static_cast<std::uint8_t*>(qp.sq.buf);
    auto* control = reinterpret_cast<mlx5_wqe_ctrl_seg*>(descriptor);
    mlx5dv_set_ctrl_seg(control, 0, MLX5_OPCODE_SEND, 0, from->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, 0);
    reinterpret_cast<mlx5_wqe_inl_data_seg*>(descriptor + 16)->byte_count = htobe32(MLX5_INLINE_SEG | 10);
    std::copy_n(&a.memory[100], 10, descriptor + 20);
    const ibv_sge rest = a.sge(0, 3000);
    mlx5dv_set_data_seg(reinterpret_cast<mlx5_wqe_data_seg*>(descriptor + 32), rest.length, rest.lkey, rest.addr);
    post_receive(ibv_post_recv, to.get(), b.sge(0, 4000));

    qp.dbrec[MLX5_SND_DBR] = htobe32(1);
    *static_cast<volatile std::uint64_t*>(qp.bf.reg) = *reinterpret_cast<std::uint64_t*>(descriptor);
    EXPECT_EQ(take(b.cq.get()).byte_len, 3010);
    EXPECT_TRUE(arrived(100, 0, 10));
    EXPECT_TRUE(arrived(0, 10, 3000));
}

TEST_F(Direct, AShortMessageIsDeliveredInItsCompletion) {
    const auto* entries = static_cast<mlx5_cqe64*>(open_directly<mlx5dv_cq>(b.cq.get()).buf);
    const std::size_t halves = open_directly<mlx5dv_cq>(b.cq.get()).cqe_size / sizeof(mlx5_cqe64);
    std::size_t index = 0;
    for (const std::uint32_t length : {32, 33, 64, 65}) {
        std::ranges::fill(b.memory, 0);
        post_receive(ibv_post_recv, to.get(), b.sge(0, 100));
        post_send(from.get(), a.sge(0, length));
        take(a.cq.get());
        usleep(20); // the ACK may pass the write to memory
        const bool fits = length <= 32 * halves;
        EXPECT_EQ((entries[++index * halves - 1].op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)) != 0,
                  fits);
        EXPECT_EQ(arrived(0, 0, length), !fits) << "the provider copies it when it polls";
        take(b.cq.get());
        EXPECT_TRUE(arrived(0, 0, length));
    }
}

TEST_F(TwoMlx5Hosts, TheResultOfAShortReadIsDeliveredInItsCompletion) {
    const auto reader = b.make_qp(
        {.send_cq = b.cq.get(), .recv_cq = b.cq.get(), .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1});
    const auto owner = a.make_qp(IBV_QPT_RC);
    join(owner.get(), reader.get());
    post_send(reader.get(), b.sge(0, 24),
              {.opcode = IBV_WR_RDMA_READ, .wr = {.rdma = {a.sge(7, 0).addr, a.region->rkey}}});
    take(b.cq.get());
    const auto cq = open_directly<mlx5dv_cq>(b.cq.get());
    EXPECT_NE(static_cast<std::uint8_t*>(cq.buf)[cq.cqe_size - 1] & MLX5_INLINE_SCATTER_32, 0);
    EXPECT_TRUE(arrived(7, 0, 24));
}

TEST_F(TwoMlx5Hosts, ACompletionIsStampedBetweenTwoReadingsOfTheCoreClock) {
    ibv_context* context = a.device.context.get();
    const auto read_clock = [context] {
        ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
        succeed(ibv_query_rt_values_ex(context, &values), "ibv_query_rt_values_ex");
        return static_cast<std::uint64_t>(values.raw_clock.tv_nsec);
    };
    ibv_cq_init_attr_ex wanted{.cqe = 4, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    ibv_cq_ex* extended = ibv_create_cq_ex(context, &wanted);
    const auto cq = own(ibv_cq_ex_to_cq(extended), ibv_destroy_cq, "ibv_create_cq_ex");
    const auto from = a.make_qp({.send_cq = cq.get(), .recv_cq = cq.get(), .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC});
    const auto to = b.make_qp(IBV_QPT_RC);
    join(from.get(), to.get());

    const std::uint64_t before = read_clock();
    post_send(from.get(), a.sge(0, 8),
              {.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {b.sge(0, 0).addr, b.region->rkey}}});
    for (ibv_poll_cq_attr none{}; ibv_start_poll(extended, &none) == ENOENT;) {
    }
    const std::uint64_t stamp = ibv_wc_read_completion_ts(extended);
    ibv_end_poll(extended);
    EXPECT_GT(stamp, before + 500) << "a round trip, in nanoseconds";
    EXPECT_LT(stamp, read_clock());
    EXPECT_LT(stamp, before + 20'000);
}

TEST_F(Direct, AReceivePostedAfterAFailureIsFlushed) {
    ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
    succeed(ibv_modify_qp(to.get(), &failed, IBV_QP_STATE), "to ERR");
    usleep(100);
    post_receive(ibv_post_recv, to.get(), b.sge(0, 100), 7);
    EXPECT_EQ(take(b.cq.get(), IBV_WC_WR_FLUSH_ERR).wr_id, 7);
}

TEST_F(Direct, AResizedCqKeepsWhatItHeldAndGoesOn) {
    for (std::uint64_t id = 0; id < 300; ++id) {
        post_receive(ibv_post_recv, to.get(), b.sge(0, 100), id);
        post_send(from.get(), a.sge(0, 100));
        take(a.cq.get());
        if (id == 2 || id == 100) {
            ASSERT_EQ(ibv_resize_cq(b.cq.get(), id == 2 ? 200 : 7), 0);
        }
        if (id >= 3) {
            ASSERT_EQ(take(b.cq.get()).wr_id, id - 3);
        }
    }
}

TEST_F(TwoMlx5Hosts, AnSrqFollowsItsListWhenSlotsAreFreedOutOfOrder) {
    ibv_srq_init_attr size{.attr = {.max_wr = 3, .max_sge = 1}};
    const auto srq = own(ibv_create_srq(b.device.pd.get(), &size), ibv_destroy_srq, "ibv_create_srq");
    const auto other_cq = b.make_cq();
    const std::array from{a.make_qp(IBV_QPT_RC), a.make_qp(IBV_QPT_RC)};
    const std::array to{
        b.make_qp(IBV_QPT_RC, srq.get()),
        b.make_qp({.send_cq = b.cq.get(), .recv_cq = other_cq.get(), .srq = srq.get(), .qp_type = IBV_QPT_RC})};
    for (const int i : {0, 1}) join(from[i].get(), to[i].get());
    for (std::uint64_t id = 0; id < 20; id += 2) {
        for (const int i : {0, 1}) {
            post_receive(ibv_post_srq_recv, srq.get(), b.sge((id + i) * 100, 100), id + i);
            post_send(from[i].get(), a.sge(id + i, 100));
            take(a.cq.get());
        }
        ASSERT_EQ(take(other_cq.get()).wr_id, id + 1);
        ASSERT_EQ(take(b.cq.get()).wr_id, id);
        ASSERT_TRUE(arrived(id, id * 100, 100) && arrived(id + 1, (id + 1) * 100, 100));
    }
}

} // namespace
} // namespace check
