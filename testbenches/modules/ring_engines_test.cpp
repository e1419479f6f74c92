/// The work-queue, CQ and event ring engines, each alone on PVRDMA rings that are written with the kernel's structs.
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/adapter/cq_engine.hpp>
#include <rnicsim/adapter/event_ring_engine.hpp>
#include <rnicsim/adapter/work_queue_engine.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_formats.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_mailbox.hpp>

#include <rdma/vmw_pvrdma-abi.h>

namespace rnicsim::adapter {
namespace {

static_assert(sizeof(pvrdma::SendHeader) == sizeof(pvrdma_sq_wqe_hdr));
static_assert(offsetof(pvrdma::SendHeader, operands) == offsetof(pvrdma_sq_wqe_hdr, wr));
static_assert(offsetof(pvrdma::SendHeader, immediate) == offsetof(pvrdma_sq_wqe_hdr, ex));
static_assert(32 + offsetof(pvrdma::AtomicAccess, key) == offsetof(pvrdma_sq_wqe_hdr, wr.atomic.rkey));
static_assert(32 + offsetof(pvrdma::FastRegistration, key) == offsetof(pvrdma_sq_wqe_hdr, wr.fast_reg.rkey));
static_assert(32 + offsetof(pvrdma::DatagramAddress, destination_mac) == offsetof(pvrdma_sq_wqe_hdr, wr.ud.av.dmac));
static_assert(sizeof(pvrdma::ReceiveHeader) == sizeof(pvrdma_rq_wqe_hdr) && sizeof(Sge) == sizeof(pvrdma_sge));
static_assert(offsetof(pvrdma::CompletionEntry, flags) == offsetof(pvrdma_cqe, wc_flags));
static_assert(offsetof(pvrdma::CompletionEntry, network) == offsetof(pvrdma_cqe, network_hdr_type));
static_assert(pvrdma::doorbell::cq_arm_solicited == PVRDMA_UAR_CQ_ARM_SOL &&
              pvrdma::doorbell::qp_send == PVRDMA_UAR_QP_SEND);
static_assert(pvrdma::kernel_opcodes[2].second == PVRDMA_WR_FAST_REG_MR);
static_assert(raw(Status::rnr_retry_exceeded) == PVRDMA_WC_RNR_RETRY_EXC_ERR);

/// Rings have a state page, and pages of slots that run backwards through memory.
class RingBench : public bench::Bench, public FailureIf, public InterruptIf {
protected:
    static constexpr std::uint64_t state = 0x90000;
    static PageList pages() {
        return {BusAddress{state}, BusAddress{0x70000}, BusAddress{0x50000}, BusAddress{0x30000}};
    }
    static std::uint64_t slot_address(std::uint64_t slot, std::uint32_t stride) {
        return raw(pages().at(1 + slot * stride / page_size)) + slot * stride % page_size;
    }
    static RingSpec spec(std::uint32_t slots, std::uint32_t stride) {
        return {.offset = page_size, .slots = slots, .stride = stride};
    }
    template <typename T>
    T peek(std::uint64_t address) const {
        return load<T>(memory.peek(address, sizeof(T)).data());
    }

    RingBench() { memory.latency = 500ns; }

    void work_queue_failed(QueueId) override { ++failures; }
    void cq_failed(CqHandle) override { ++failures; }
    void device_failed() override { FAIL(); }
    void interrupt(InterruptCause) override { ++interrupts; }

    interfaces::PvrdmaFormats formats{20};
    interfaces::PvrdmaMailbox mailbox{20, formats.qp_names()};
    int failures = 0;
    int interrupts = 0;
    bench::Target memory{"memory"};
};

class WorkQueueBench : public RingBench, public RequestIf {
protected:
    static constexpr QueueId queue{Doorbell::Kind::send, 1};
    static constexpr std::uint32_t slots = 64;
    struct Posted {
        SendRequest request;
        std::vector<Sge> sges;
        Status fault;
        Time at;
    };

    WorkQueueBench() {
        engine.dma.socket.bind(memory.socket);
        engine.failures.bind(*this);
        engine.requests.bind(*this);
        engine.contexts.bind(contexts);
        engine.open(queue, 18, kernel_context,
                    formats.open_send_queue({.capacity = {.send_sges = 2}}, spec(slots, 128), pages()));
    }

    void write_descriptor(std::uint32_t sges = 1) {
        pvrdma_sq_wqe_hdr header{.wr_id = produced, .num_sge = sges, .opcode = PVRDMA_WR_RDMA_WRITE_WITH_IMM};
        header.ex.imm_data = big_endian(0x11223344U);
        header.wr.rdma = {0xabc000, 0x77};
        const std::uint64_t address = slot_address(produced++ % slots, 128);
        memory.poke(address, bytes_of(header));
        memory.poke(address + sizeof(header), bytes_of(std::array<pvrdma_sge, 2>{{{0x1000, 10, 3}, {0x2000, 20, 4}}}));
    }
    void ring(std::uint32_t producer_index) {
        memory.poke(state, bytes_of(producer_index));
        engine.ring({.kind = queue.kind, .handle = queue.handle});
        settle();
    }

    void post_send(QpHandle, const SendRequest& request, roce::Origin origin, std::span<const BusAddress>) override {
        posted.push_back({request, {request.sges.begin(), request.sges.end()}, origin.fault, now()});
    }
    void post_receive(QpHandle, const ReceiveRequest&, roce::Origin) override { FAIL(); }
    void post_shared_receive(SrqHandle, const ReceiveRequest&, roce::Origin) override { FAIL(); }

    ContextCache contexts{"contexts", {}};
    WorkQueueEngine engine{"engine", {.request_time = 100ns}, 128};
    std::vector<Posted> posted;
    std::uint64_t produced = 0;
};

BENCH(WorkQueueBench, DecodesADescriptorWithItsScatterList) {
    write_descriptor(2);
    ring(1);
    ASSERT_EQ(posted.size(), 1);
    EXPECT_EQ(posted[0].request.opcode, Opcode::write_with_immediate);
    EXPECT_EQ(posted[0].request.immediate, 0x11223344);
    EXPECT_EQ(posted[0].request.remote_address, 0xabc000);
    EXPECT_THAT(posted[0].sges, testing::ElementsAre(testing::FieldsAre(0x1000, 10, MemoryKey{3}),
                                                     testing::FieldsAre(0x2000, 20, MemoryKey{4})));
}

BENCH(WorkQueueBench, FollowsTheGenerationBitRoundTheRingAndAcrossPages) {
    for (std::uint32_t round = 0; round < 5; ++round) {
        const std::uint32_t count = round == 0 ? 3 : slots;
        for (std::uint32_t i = 0; i < count; ++i) write_descriptor();
        ring(produced % (2 * slots));
        for (std::uint32_t i = 0; i < count; ++i) engine.retire(queue, true);
        settle();
        EXPECT_EQ(peek<std::uint32_t>(state + 4), produced % (2 * slots));
    }
    ASSERT_EQ(posted.size(), produced);
    for (std::size_t i = 0; i < posted.size(); ++i) EXPECT_EQ(posted[i].request.id, i);
}

BENCH(WorkQueueBench, FetchesInBatchesAndIssuesAtItsUnitsPace) {
    for (int i = 0; i < 16; ++i) write_descriptor();
    ring(16);
    EXPECT_EQ(bench::statistic(engine, "descriptor_fetches"), 4);
    EXPECT_EQ(posted.at(15).at - posted.at(0).at, 1500ns);
}

BENCH(WorkQueueBench, AMalformedDescriptorIsPassedOnAsAFault) {
    expect_diagnosis("sge-count");
    write_descriptor(3);
    ring(1);
    EXPECT_EQ(posted.at(0).fault, Status::local_qp_operation_error);
}

BENCH(WorkQueueBench, AProducerIndexPastTheRingKillsTheQueueUntilItIsReset) {
    expect_diagnosis("producer-index");
    write_descriptor();
    ring(slots + 1);
    ring(1);
    EXPECT_EQ(failures, 1);
    EXPECT_THAT(posted, testing::IsEmpty());
    engine.reset(queue);
    ring(1);
    EXPECT_EQ(posted.size(), 1);
}

class CqBench : public RingBench {
protected:
    static constexpr CqHandle cq{3};
    static constexpr std::uint64_t producer = state + 8;
    static constexpr std::uint64_t consumer = state + 12;

    explicit CqBench(const CqEngine::Parameters& parameters = {.moderation_count = 2, .moderation_time = 10us},
                     const Pace& notification_pace = {})
        : engine("engine", parameters), notifications("notifications", notification_pace, InterruptCause::completion) {
        engine.dma.socket.bind(memory.socket);
        notifications.dma.socket.bind(notification_memory.socket);
        notifications.open(mailbox.open_event_ring(spec(1024, 4), pages()));
        notifications.interrupts.bind(*this);
        engine.notifications.bind(notifications);
        engine.failures.bind(*this);
        engine.open(cq, kernel_context, formats.open_completion_queue(cq, kernel_context, spec(4, 64), pages()));
    }

    void complete(std::uint64_t id, std::uint8_t flags = 0, bool signalled = true) {
        engine.complete(cq,
                        {{.id = id, .qp = QpHandle{9}, .opcode = Opcode::receive, .flags = flags}, {}, 0, signalled});
        settle();
    }
    void arm(Doorbell::Kind kind = Doorbell::Kind::arm) {
        engine.ring({.kind = kind, .handle = raw(cq)});
        settle();
    }

    CqEngine engine;
    EventRingEngine notifications;
    bench::Target notification_memory{"notification_memory"};
};

BENCH(CqBench, WritesTheEntryBeforeTheProducerIndex) {
    complete(6, 0, false);
    complete(7);
    ASSERT_EQ(memory.requests.size(), 2);
    const auto entry = memory.requests[0].as<pvrdma_cqe>();
    EXPECT_THAT((std::tuple{entry.wr_id, entry.qp, entry.opcode}), testing::FieldsAre(7, 9, PVRDMA_WC_RECV));
    EXPECT_EQ(memory.requests[1].address, producer);
    EXPECT_EQ(interrupts, 0);
}

BENCH(CqBench, AnArmingNotifiesOnce) {
    arm();
    complete(1);
    complete(2);
    EXPECT_EQ(interrupts, 1);
    EXPECT_EQ(notification_memory.requests.at(0).as<CqHandle>(), cq);
}

BENCH(CqBench, ASolicitedArmingWaitsForASolicitedCompletion) {
    arm(Doorbell::Kind::arm_solicited);
    complete(1);
    EXPECT_EQ(interrupts, 0);
    complete(2, completion_flags::solicited);
    EXPECT_EQ(interrupts, 1);
}

BENCH(CqBench, ArmingNotifiesForAnEntryThatLandedFirstUnlessItWasConsumed) {
    complete(1);
    arm();
    EXPECT_EQ(interrupts, 1);
    complete(2);
    memory.poke(consumer, bytes_of(2U));
    arm();
    EXPECT_EQ(interrupts, 1);
}

BENCH(CqBench, ModerationWaitsForItsCountOrItsTime) {
    arm();
    const Time start = now();
    complete(1);
    EXPECT_EQ(notification_memory.requests.at(0).at, start + 10us);
}

BENCH(CqBench, ReusesConsumedSlotsAndOverrunsRatherThanOverwrite) {
    for (std::uint64_t id = 0; id < 4; ++id) complete(id);
    memory.poke(consumer, bytes_of(1U));
    complete(4);
    EXPECT_EQ(failures, 0);
    expect_diagnosis("cq-overrun");
    complete(5);
    EXPECT_EQ(failures, 1);
    EXPECT_EQ(peek<std::uint64_t>(slot_address(0, 64)), 4);
    EXPECT_EQ(peek<std::uint64_t>(slot_address(1, 64)), 1);
}

struct SlowCqBench : CqBench {
    SlowCqBench() : CqBench({.pace = {.item_time = 20ns, .latency = 300ns}}, {.item_time = 5ns, .latency = 70ns}) {}

    void complete_now(std::uint64_t id, std::uint8_t flags = 0) {
        engine.complete(cq, {{.id = id, .qp = QpHandle{9}, .opcode = Opcode::receive, .flags = flags}, {}, 0, true});
    }
};

BENCH(SlowCqBench, EntriesLeaveAtItsRateAfterItsLatencyAndTheNotificationFollowsAfterItsOwn) {
    arm(Doorbell::Kind::arm_solicited);
    const Time start = now();
    complete_now(1);
    complete_now(2, completion_flags::solicited);
    settle();
    EXPECT_THAT(times_of(memory.requests),
                testing::ElementsAre(start + 320ns, start + 320ns, start + 340ns, start + 340ns));
    EXPECT_EQ(memory.requests.at(1).as<std::uint32_t>(), 1) << "the producer index covers only what has been written";
    EXPECT_EQ(notification_memory.requests.at(0).at, start + 340ns + 75ns);
}

BENCH(SlowCqBench, DrainingWritesWhatIsHeldOnceAndClosingDropsIt) {
    complete_now(1);
    engine.drain(cq);
    EXPECT_EQ(memory.requests.size(), 2);
    complete_now(2);
    notifications.notify(cq);
    engine.close(cq);
    notifications.close();
    settle();
    EXPECT_EQ(memory.requests.size(), 2);
    EXPECT_EQ(interrupts, 0);
}

class AsyncRingBench : public RingBench {
protected:
    AsyncRingBench() {
        engine.dma.socket.bind(memory.socket);
        engine.open(mailbox.open_event_ring(spec(pvrdma::usable_event_slots(4, 8), 8), pages()));
        engine.interrupts.bind(*this);
    }

    EventRingEngine engine{"engine", {}, InterruptCause::async_event};
};

BENCH(AsyncRingBench, WrapsWhereLinuxsMasksDoAndHoldsEventsWhileTheRingIsFull) {
    for (std::uint32_t event = 0; event < 513; ++event) engine.raise({EventType::qp_fatal, event});
    wait_for(20us);
    EXPECT_EQ(peek<std::uint32_t>(state + 8), 512);
    EXPECT_EQ(interrupts, 512);

    memory.poke(state + 12, bytes_of(512U));
    settle();
    EXPECT_EQ(peek<AsyncEvent>(slot_address(0, 8)).subject, 512);
    EXPECT_EQ(interrupts, 513);
}

} // namespace
} // namespace rnicsim::adapter
