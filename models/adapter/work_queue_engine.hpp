#pragma once

#include <rnicsim/abi/names.hpp>
#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/adapter/descriptor_watch.hpp>
#include <rnicsim/adapter/host_interface.hpp>
#include <rnicsim/roce/control.hpp>

#include <deque>

namespace rnicsim::adapter {

struct QueueId {
    Doorbell::Kind kind{}; ///< send, receive or shared_receive
    std::uint32_t handle = 0;
};

/// Follows the producer index of every work queue, fetches descriptors in batches, and hands them to the backend at
/// the pace of the processing unit that serves their QP.
class WorkQueueEngine : public Module {
public:
    DmaPort dma{"dma"};
    /// The queue's index or memory is unusable; it stays dead until it is reset.
    std::function<void(QueueId)> on_failure;
    /// If set, each queue has a DescriptorWatch.
    Peek peek;

    struct Parameters {
        std::uint64_t fetch_size = 512;
        std::uint32_t prefetch_depth = 32;
        std::uint32_t units = 8;
        Duration request_time = 40ns;
        Duration latency = 40ns;
        /// Set to replay format 1, whose adapter left unfetched requests out of an SRQ's count and stopped looking at a
        /// failed QP after a second. A recording has no answer to reads that were not made.
        bool as_in_format_1 = false;
        void declare(ParameterList& list);
    };

    WorkQueueEngine(const sc_core::sc_module_name& name, const Parameters& parameters, roce::WorkSink& backend,
                    ContextCache& contexts, std::uint32_t max_fast_register_pages);
    ~WorkQueueEngine() override;

    /// `number` is the QP's, or the SRQ's handle.
    void open(QueueId id, std::uint32_t number, ContextHandle context, std::unique_ptr<WorkQueueCodec> codec);
    /// Like close(), does nothing to a queue that is not open.
    void reset(QueueId id);
    void close(QueueId id);
    std::optional<ContextHandle> owner_of(QueueId id) const;

    struct Backlog {
        std::uint64_t unissued_slots = 0; ///< announced by software, and not yet handed to the backend
        std::uint64_t unfinished_requests = 0;
    };
    Backlog backlog_of(QueueId id) const;
    std::uint64_t sends_taken() const { return sends_.value(); }
    std::vector<Limit> limits() const override { return {{"prefetch_depth", &prefetch_exhausted_}}; }

    /// The queue exists.
    void ring(const Doorbell& doorbell);
    /// Likewise. The doorbell is only now being written.
    void foresee(const Doorbell& doorbell);
    /// Frees the oldest descriptor's slots. With `publish`, tells software, ahead of any later write.
    void retire(QueueId id, bool publish);
    /// Looks for receive requests that the backend has not been given yet. If there may be some, returns true and
    /// calls `done` when one has been handed over or there turns out to be none. One search runs at a time.
    bool find_receives(QueueId id, std::function<void()> done);
    /// Those that software has announced, and that the backend has not been given.
    std::uint64_t unfetched_receives(QueueId id) const;
    /// If the queue has no doorbell, returns true and calls `done` when its producer index has been read afresh. This
    /// counts as a search.
    bool recount_receives(QueueId id, std::function<void()> done);
    /// The QP has failed, so no packet will make a queue without doorbells look for requests, which must still be
    /// flushed. It is now polled, ever more rarely while it stays empty.
    void watch_for_flush(QueueId id);

private:
    struct Queue;
    /// Names a queue from a callback, which may run after the queue was reset or closed.
    struct Reference {
        std::uint32_t handle = 0;
        std::uint32_t kind : 2 = 0;
        std::uint32_t serial : 30 = 0;
    };
    struct ResidentRead {
        Reference queue;
        ConstBytes bytes;
    };
    struct Unit {
        Unit(WorkQueueEngine& engine, std::string unit_name);
        std::string name;
        Resource resource;
        TimedQueue<Reference> finishing;
    };

    Queue* find(QueueId id) const;
    Queue* find(Reference reference) const;
    void read_producer_index(Queue& queue);
    void take_producer_index(Reference reference, const Transaction& read);
    bool advance_producer(Queue& queue, Doorbell::Index meaning, std::uint32_t index);
    void load_context(Queue& queue);
    void look_for_flush(Reference reference);
    Duration next_flush_gap(const Queue& queue) const;
    void fetch(Queue& queue);
    /// Says whether descriptors of the queue are left in memory for want of room on chip.
    void note_lack_of_room(Queue& queue, bool lacks);
    void fetch_linked(Queue& queue);
    void take_linked(Queue& queue, const Transaction& read);
    void take_resident(const ResidentRead& read);
    void take_slots(Queue& queue, const Buffer& buffer, ConstBytes bytes);
    void schedule_staged(Queue& queue);
    void issue(Queue& queue);
    roce::Origin decode(Queue& queue);
    void register_pages(Queue& queue, roce::Origin origin);
    void hand_over(Queue& queue, roce::Origin origin, std::span<const BusAddress> pages);
    void fail(Queue& queue, std::string_view rule, std::string detail);
    void fail_read(Queue& queue, const Transaction& read, std::string_view what);
    void stop(Queue& queue);
    void report(const Queue& queue, std::optional<Diagnosis> finding) const;
    void end_search(const Queue& queue);

    Parameters parameters_;
    roce::WorkSink& backend_;
    ContextCache& contexts_;
    std::uint32_t max_fast_register_pages_;
    std::array<std::vector<std::unique_ptr<Queue>>, 3> queues_;
    std::deque<Unit> units_;
    TimedQueue<ResidentRead> resident_reads_{[this](const ResidentRead& read) { take_resident(read); }};
    TimedQueue<Reference> flush_looks_{[this](Reference reference) { look_for_flush(reference); }};
    std::uint32_t serials_ = 0;
    Descriptor descriptor_;
    const Queue* searched_ = nullptr;
    bool recounting_ = false;
    std::function<void()> search_done_;

    std::uint32_t queues_without_room_ = 0;
    Stopwatch prefetch_exhausted_;
    Counter index_reads_{*this, "index_reads"};
    Counter fetches_{*this, "descriptor_fetches"};
    Counter pushed_{*this, "descriptors_pushed"};
    Counter sends_{*this, "send_requests"};
    Counter receives_{*this, "receive_requests"};
    Probe fetch_{*this, "fetch", 1};
    Probe issue_{*this, "issue", 1};
    Probe qp_{*this, "qp", 24};
    Probe opcode_{*this, "opcode", 4, opcode_names};
    Probe request_id_{*this, "request_id", 64};
    Probe send_producer_{*this, "send_producer_index", 32};
    Probe send_consumer_{*this, "send_consumer_index", 32};
    Probe receive_producer_{*this, "receive_producer_index", 32};
    Probe receive_consumer_{*this, "receive_consumer_index", 32};
};

} // namespace rnicsim::adapter
