#pragma once

#include <rnicsim/abi/names.hpp>
#include <rnicsim/adapter/flush_poller.hpp>
#include <rnicsim/tlm/parameters.hpp>

#include <deque>

namespace rnicsim::adapter {

/// The model's own WorkQueueBlock. It fetches descriptors in batches, and hands them over at the pace of the processing
/// unit that serves their QP.
class WorkQueueEngine : public WorkQueueBlock, private DescriptorFetcher::Listener {
public:
    DmaPort dma{"dma"};

    struct Parameters {
        std::uint64_t fetch_size = 512;
        std::uint32_t prefetch_depth = 32;
        std::uint32_t units = 8;
        Duration request_time = 40ns;
        Duration latency = 40ns;
        Duration read_time = 0ns;
        std::string pushed = "all";
        /// Set to replay format 1, whose adapter left unfetched requests out of an SRQ's count and stopped looking at a
        /// failed QP after a second. A recording has no answer to reads that were not made.
        bool as_in_format_1 = false;
        void declare(ParameterList& list);
    };

    WorkQueueEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                    std::uint32_t max_fast_register_pages);

    Sockets sockets() override { return {dma.socket}; }
    void open(QueueId id, std::uint32_t number, ContextHandle context, std::unique_ptr<WorkQueueCodec> codec) override;
    void reset(QueueId id) override;
    void close(QueueId id) override;
    void retire(QueueId id, bool publish) override;
    void watch_for_flush(QueueId id) override;
    std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const override;
    void ring(const Doorbell& doorbell) override;
    bool find_receives(QueueId id, std::function<void()> done) override;
    std::uint64_t unfetched_receives(QueueId id) const override;
    bool recount_receives(QueueId id, std::function<void()> done) override;
    bool is_fetching(QueueId id) const override;
    Backlog backlog_of(QueueId id) const override;
    Untaken unannounced(QueueId id, const Peek& peek) const override { return fetcher_.unannounced(id, peek); }
    std::uint64_t sends_taken() const override { return sends_.value(); }
    std::vector<Limit> limits() const override { return {{"prefetch_depth", &fetcher_.prefetch_exhausted()}}; }

private:
    struct Unit;
    /// The part of a unit that notes where the answer to a READ or an atomic is to go. Later requests wait for it.
    struct ReadTracker {
        ReadTracker(WorkQueueEngine& engine, const Unit& unit);
        std::string name;
        Resource resource;
        Fifo<QueueReference> waiting;
        Timer free;
    };
    struct Unit {
        Unit(WorkQueueEngine& engine, std::string unit_name);
        std::string name;
        Resource resource;
        TimedQueue<QueueReference> finishing;
        std::unique_ptr<ReadTracker> reads; ///< if that takes time
    };

    void descriptors_staged(WorkQueue& queue) override;
    void producer_index_read(WorkQueue& queue) override;
    void queue_unusable(WorkQueue& queue, std::string_view rule, std::string detail) override;
    bool takes_pushed(WorkQueue& queue, ConstBytes descriptor) override;
    Unit& unit_of(const WorkQueue& queue) { return units_[queue.id.handle % units_.size()]; }
    void finish(Unit& unit, QueueReference reference);
    void resume(ReadTracker& reads);
    void give_turn(QueueReference reference);
    void issue(WorkQueue& queue);
    roce::Origin decode(WorkQueue& queue);
    void register_pages(WorkQueue& queue, roce::Origin origin);
    void hand_over(WorkQueue& queue, roce::Origin origin, std::span<const BusAddress> pages);
    void end_search(const WorkQueue& queue);

    Parameters parameters_;
    const bool takes_all_pushed_ = parameters_.pushed == "all";
    std::uint32_t max_fast_register_pages_;
    WorkQueueTable queues_;
    DescriptorFetcher fetcher_{*this, dma, queues_, *this, parameters_.fetch_size, parameters_.prefetch_depth};
    FlushPoller flush_poller_{*this, queues_, fetcher_, parameters_.as_in_format_1};
    std::deque<Unit> units_;
    Descriptor descriptor_;
    const WorkQueue* searched_ = nullptr;
    bool recounting_ = false;
    std::function<void()> search_done_;

    Counter sends_{*this, "send_requests"};
    Counter receives_{*this, "receive_requests"};
    Probe issue_{*this, "issue", 1};
    Probe qp_{*this, "qp", 24};
    Probe opcode_{*this, "opcode", 4, opcode_names};
    Probe request_id_{*this, "request_id", 64};
    Probe send_consumer_{*this, "send_consumer_index", 32};
    Probe receive_consumer_{*this, "receive_consumer_index", 32};
};

} // namespace rnicsim::adapter
