#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/adapter/work_queue.hpp>

namespace rnicsim::adapter {

/// The work-queue engine from a doorbell to whole descriptors on chip.
class DescriptorFetcher {
public:
    class Listener {
    public:
        virtual ~Listener() = default;
        /// The queue may have new staged descriptors, or its context has come.
        virtual void descriptors_staged(WorkQueue& queue) = 0;
        virtual void producer_index_read(WorkQueue& queue) = 0;
        /// Whether the queue's next descriptor, which came with its doorbell, need not be fetched.
        virtual bool takes_pushed(WorkQueue& queue, ConstBytes descriptor) = 0;
        /// Without a rule, it is nobody's mistake: the process that had the ring has ended.
        virtual void queue_unusable(WorkQueue& queue, std::string_view rule, std::string detail) = 0;
    };

    DescriptorFetcher(WorkQueueBlock& engine, DmaPort& dma, const WorkQueueTable& queues, Listener& listener,
                      std::uint64_t fetch_size, std::uint32_t prefetch_depth)
        : engine_(engine), dma_(dma), queues_(queues), listener_(listener), fetch_size_(fetch_size),
          prefetch_depth_(prefetch_depth) {}

    void ring(WorkQueue& queue, const Doorbell& doorbell);
    void read_producer_index(WorkQueue& queue);
    /// Reads ahead as far as there is room.
    void fetch(WorkQueue& queue);
    /// The queue fetches no more.
    void forget(WorkQueue& queue) { note_lack_of_room(queue, false); }
    /// As WorkQueueBlock::unannounced().
    Untaken unannounced(QueueId id, const Peek& peek) const;
    const Stopwatch& prefetch_exhausted() const { return prefetch_exhausted_; }

private:
    struct ResidentRead {
        QueueReference queue;
        ConstBytes bytes;
    };

    void take_producer_index(QueueReference reference, const Transaction& read);
    bool advance_producer(WorkQueue& queue, Doorbell::Index meaning, std::uint32_t index);
    void load_context(WorkQueue& queue);
    /// Says whether descriptors of the queue are left in memory for want of room on chip.
    void note_lack_of_room(WorkQueue& queue, bool lacks);
    void fetch_linked(WorkQueue& queue);
    void take_linked(WorkQueue& queue, const Transaction& read);
    void take_resident(const ResidentRead& read);
    void take_slots(WorkQueue& queue, const Buffer& buffer, ConstBytes bytes);
    void fail_read(WorkQueue& queue, const Transaction& read, std::string_view what);

    WorkQueueBlock& engine_;
    DmaPort& dma_;
    const WorkQueueTable& queues_;
    Listener& listener_;
    const std::uint64_t fetch_size_;
    const std::uint32_t prefetch_depth_;
    TimedQueue<ResidentRead> resident_reads_{StageOrder{1}, [this](const ResidentRead& read) { take_resident(read); }};

    std::uint32_t queues_without_room_ = 0;
    Stopwatch prefetch_exhausted_;
    Counter index_reads_{engine_, "index_reads"};
    Counter fetches_{engine_, "descriptor_fetches"};
    Counter pushed_{engine_, "descriptors_pushed"};
    Probe fetch_{engine_, "fetch", 1};
    Probe send_producer_{engine_, "send_producer_index", 32};
    Probe receive_producer_{engine_, "receive_producer_index", 32};
};

} // namespace rnicsim::adapter
