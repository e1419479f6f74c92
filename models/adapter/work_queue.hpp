/// What the work-queue engine keeps for one queue. For that engine's own files.
#pragma once

#include <rnicsim/adapter/work_queue_engine.hpp>

namespace rnicsim::adapter {

struct WorkQueueEngine::Queue {
    /// A whole descriptor that waits for its processing unit.
    struct Staged {
        Buffer buffer;
        ConstBytes bytes;
    };
    /// Everything that a reset clears. Slots and bytes are counted from the last reset.
    struct Progress {
        std::uint64_t produced = 0;
        std::uint64_t requested_bytes = 0;
        std::uint64_t issued = 0;
        std::uint64_t retired = 0;
        Fifo<Staged> staged;
        Fifo<std::uint16_t> unretired_sizes;
        std::vector<std::uint8_t> partial; ///< the start of a descriptor whose end is in the next fetch
        std::uint32_t scheduled = 0;       ///< staged descriptors that have a place in their unit's queue
        std::uint32_t overdue = 0;         ///< those of them whose turn came while a page list was being read
        std::uint32_t head = 0;            ///< the next slot of a linked queue
        Duration flush_gap{};              ///< before the next look at a failed QP's queue
        Time flush_watch_start{};
        Time next_flush_look = never;
        bool reading_links = false;
        bool reading_index = false;
        bool index_changed = false; ///< a doorbell came after that read left
        bool loading_context = false;
        bool reading_pages = false;
        bool lacks_room = false;
        bool dead = false;
    };

    bool is_send() const { return id.kind == Doorbell::Kind::send; }
    const RingLayout& layout() const { return codec->layout; }
    Reference reference() const { return {id.handle, raw(id.kind), serial}; }
    bool busy() const { return !at.dead && (at.reading_index || at.issued != at.produced); }
    std::string subject() const {
        if (id.kind == Doorbell::Kind::shared_receive) return fmt::format("SRQ {}", number);
        return fmt::format("QP {}, {}", number, is_send() ? "send" : "receive");
    }

    QueueId id;
    std::uint32_t number = 0;
    ContextHandle context{};
    std::uint32_t serial = 0;
    std::unique_ptr<WorkQueueCodec> codec;
    Progress at;
    std::unique_ptr<DescriptorWatch> watch;
};

} // namespace rnicsim::adapter
