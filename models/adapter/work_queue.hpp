#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/support/fifo.hpp>
#include <rnicsim/tlm/transaction.hpp>

#include <fmt/core.h>

namespace rnicsim::adapter {

/// Names a queue from a callback, which may run after the queue was reset or closed.
struct QueueReference {
    std::uint32_t handle = 0;
    std::uint32_t kind : 2 = 0;
    std::uint32_t serial : 30 = 0;
};

/// The context of one work queue. Slots and bytes are counted from its last reset, which clears both its parts.
struct WorkQueue {
    /// A whole descriptor that waits for its processing unit.
    struct Staged {
        Buffer buffer;
        ConstBytes bytes;
    };
    /// The DescriptorFetcher's part.
    struct Fetching {
        std::uint64_t produced = 0;
        std::uint64_t requested_bytes = 0;
        std::vector<std::uint8_t> partial; ///< the start of a descriptor whose end is in the next fetch
        std::uint32_t head = 0;            ///< the next slot of a linked queue
        bool reading_links = false;
        bool reading_index = false;
        bool index_changed = false; ///< a doorbell came after that read left
        bool loading_context = false;
        bool lacks_room = false;
    };
    /// The WorkQueueEngine's part.
    struct Issuing {
        std::uint64_t issued = 0;
        std::uint64_t retired = 0;
        Fifo<Staged> staged;
        Fifo<std::uint16_t> unretired_sizes;
        std::uint32_t scheduled = 0; ///< staged descriptors that have a place in their unit's queue
        std::uint32_t overdue = 0;   ///< those of them whose turn came while a page list was being read
        bool reading_pages = false;
        bool dead = false;
    };

    bool is_send() const { return id.kind == Doorbell::Kind::send; }
    const RingLayout& layout() const { return codec->layout; }
    QueueReference reference() const { return {id.handle, raw(id.kind), serial}; }
    bool busy() const { return !issue.dead && (fetch.reading_index || issue.issued != fetch.produced); }

    QueueId id;
    std::uint32_t number = 0;
    ContextHandle context{};
    std::uint32_t serial = 0;
    std::unique_ptr<WorkQueueCodec> codec;
    Fetching fetch;
    Issuing issue;
    std::uint32_t flush_watch = 0; ///< tells the FlushPoller's latest series of looks from earlier ones
};

/// For diagnoses: "QP 3, send".
inline std::string name_of_queue(QueueId id, std::uint32_t number) {
    if (id.kind == Doorbell::Kind::shared_receive) return fmt::format("SRQ {}", number);
    return fmt::format("QP {}, {}", number, id.kind == Doorbell::Kind::send ? "send" : "receive");
}

class WorkQueueTable {
public:
    WorkQueue* find(QueueId id) const {
        const auto& table = queues_[raw(id.kind)];
        return id.handle < table.size() ? table[id.handle].get() : nullptr;
    }
    /// Null also if the queue has been reset since, or has failed.
    WorkQueue* find(QueueReference reference) const {
        WorkQueue* queue = find(QueueId{static_cast<Doorbell::Kind>(reference.kind), reference.handle});
        return queue != nullptr && queue->serial == reference.serial && !queue->issue.dead ? queue : nullptr;
    }

    void add(WorkQueue queue) {
        auto& table = queues_[raw(queue.id.kind)];
        const std::uint32_t handle = queue.id.handle;
        if (handle >= table.size()) table.resize(handle + 1);
        table[handle] = std::make_unique<WorkQueue>(std::move(queue));
    }
    void reset(WorkQueue& queue) {
        queue.fetch = {};
        queue.issue = {};
        queue.serial = ++serials_ % (1U << 30);
    }
    void remove(QueueId id) { queues_[raw(id.kind)][id.handle].reset(); }

private:
    std::array<std::vector<std::unique_ptr<WorkQueue>>, 3> queues_;
    std::uint32_t serials_ = 0;
};

} // namespace rnicsim::adapter
