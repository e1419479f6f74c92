/// The work-queue engine from a doorbell to whole descriptors on chip.
#include <rnicsim/adapter/request_observer.hpp>
#include <rnicsim/adapter/work_queue.hpp>

namespace rnicsim::adapter {

void WorkQueueEngine::ring(const Doorbell& doorbell) {
    Queue& queue = *find(QueueId{doorbell.kind, doorbell.handle});
    if (queue.at.dead) return;
    if (queue.is_send()) {
        if (auto* observer = RequestObserver::current) observer->doorbell_rung(*this, QpHandle{doorbell.handle});
        load_context(queue);
    }
    if (doorbell.meaning == Doorbell::Index::in_memory) return read_producer_index(queue);
    if (!advance_producer(queue, doorbell.meaning, doorbell.index)) return;

    // A pushed descriptor is of use only when no earlier one is still to come; otherwise it is fetched like the rest.
    const RingLayout& layout = queue.layout();
    const std::uint64_t end = queue.at.produced * layout.stride;
    std::uint64_t arrived = queue.at.issued * layout.stride + queue.at.partial.size();
    for (std::size_t i = 0; !doorbell.pushed.empty() && i < queue.at.staged.size(); ++i) {
        arrived += queue.at.staged[i].bytes.size();
    }
    if (!doorbell.pushed.empty() && arrived == queue.at.requested_bytes && arrived + doorbell.pushed.size() == end &&
        queue.at.staged.size() < parameters_.prefetch_depth) {
        ++pushed_;
        queue.at.requested_bytes = end;
        const Buffer copy = Buffer::copy_of(doorbell.pushed);
        take_slots(queue, copy, copy.bytes());
    } else {
        fetch(queue);
    }
}

void WorkQueueEngine::load_context(Queue& queue) {
    if (queue.at.loading_context || contexts_.holds(queue.number)) return;
    queue.at.loading_context = true;
    contexts_.fill([this, reference = queue.reference()] {
        Queue* loaded = find(reference);
        if (loaded == nullptr) return;
        loaded->at.loading_context = false;
        schedule_staged(*loaded);
        fetch(*loaded);
    });
}

void WorkQueueEngine::read_producer_index(Queue& queue) {
    const std::optional<BusAddress>& address = queue.layout().producer_index;
    queue.at.index_changed = queue.at.reading_index;
    if (!address || std::exchange(queue.at.reading_index, true)) return;
    ++index_reads_;
    dma.read(*address, sizeof(std::uint32_t),
             [this, reference = queue.reference()](Transaction& read) { take_producer_index(reference, read); });
}

void WorkQueueEngine::take_producer_index(Reference reference, const Transaction& read) {
    Queue* queue = find(reference);
    if (queue == nullptr) return;
    queue->at.reading_index = false;
    if (!read.is_response_ok()) return fail_read(*queue, read, "producer index");
    const std::uint32_t index = queue->codec->decode_index(load<std::uint32_t>(read.get_data_ptr()));
    if (!advance_producer(*queue, Doorbell::Index::absolute, index)) return;
    fetch(*queue);
    if (queue->at.index_changed) read_producer_index(*queue);
    if (!queue->busy() || recounting_) end_search(*queue);
}

bool WorkQueueEngine::advance_producer(Queue& queue, Doorbell::Index meaning, std::uint32_t index) {
    const RingLayout& layout = queue.layout();
    const auto step = meaning == Doorbell::Index::increment ? index : layout.distance(queue.at.produced, index);
    if (!step || queue.at.produced + *step - queue.at.retired > layout.slots) {
        fail(queue, "producer-index",
             fmt::format("producer index {} follows {}, with the consumer at {} in a ring of {} slots", index,
                         queue.at.produced % layout.index_modulus, queue.at.retired % layout.index_modulus,
                         layout.slots));
        return false;
    }
    queue.at.produced += *step;
    (queue.is_send() ? send_producer_ : receive_producer_).set(queue.at.produced % layout.index_modulus);
    return true;
}

void WorkQueueEngine::fetch(Queue& queue) {
    const RingLayout& layout = queue.layout();
    Queue::Progress& at = queue.at;
    if (at.loading_context || at.dead) return;
    if (queue.codec->linked) return fetch_linked(queue);
    // A descriptor longer than the prefetch depth must still arrive whole.
    const std::uint64_t depth = parameters_.prefetch_depth + at.partial.size() / layout.stride;
    const std::uint64_t produced = at.produced * layout.stride;
    const std::uint64_t limit = std::min(produced, (at.issued + depth) * layout.stride);
    const std::uint64_t batch =
        std::min<std::uint64_t>(parameters_.fetch_size, divide_rounding_up(depth, 2) * layout.stride);

    while (at.requested_bytes < limit) {
        const std::uint64_t position = at.requested_bytes % layout.size();
        const std::uint64_t size = std::min({batch, produced - at.requested_bytes, layout.run_from(position)});
        // Waiting for room for a whole batch saves reads, and is safe while the unit has work.
        if (at.requested_bytes + size > limit && !at.staged.empty()) break;
        at.requested_bytes += size;
        if (!queue.codec->resident.empty()) {
            resident_reads_.push(now(), {queue.reference(), queue.codec->resident.subspan(position, size)});
            continue;
        }
        ++fetches_;
        fetch_.pulse(1, now());
        dma.read(layout.address_of(position), size, [this, reference = queue.reference()](Transaction& read) {
            Queue* target = find(reference);
            if (target == nullptr) return;
            if (!read.is_response_ok()) return fail_read(*target, read, "ring");
            take_slots(*target, read.buffer, data_of(read));
        });
    }
    note_lack_of_room(queue, queue.is_send() && at.requested_bytes < produced);
}

void WorkQueueEngine::note_lack_of_room(Queue& queue, bool lacks) {
    if (std::exchange(queue.at.lacks_room, lacks) == lacks) return;
    lacks ? ++queues_without_room_ : --queues_without_room_;
    prefetch_exhausted_.set(queues_without_room_ != 0, now());
}

// Reads a batch on the guess that the list runs straight on, and uses it as far as that holds.
void WorkQueueEngine::fetch_linked(Queue& queue) {
    if (queue.at.issued == queue.at.produced || std::exchange(queue.at.reading_links, true)) return;
    const RingLayout& layout = queue.layout();
    const std::uint64_t position = std::uint64_t{queue.at.head} * layout.stride;
    const std::uint64_t room = std::min(parameters_.fetch_size, layout.run_from(position)) / layout.stride;
    const std::uint64_t slots = std::clamp<std::uint64_t>(room, 1, queue.at.produced - queue.at.issued);
    if (layout.run_from(position) < layout.stride) return fail(queue, "ring-geometry", "a slot crosses a page");
    ++fetches_;
    fetch_.pulse(1, now());
    dma.read(layout.address_of(position), slots * layout.stride,
             [this, reference = queue.reference()](Transaction& read) {
                 if (Queue* target = find(reference)) take_linked(*target, read);
             });
}

void WorkQueueEngine::take_linked(Queue& queue, const Transaction& read) {
    if (!read.is_response_ok()) return fail_read(queue, read, "ring");
    const RingLayout& layout = queue.layout();
    for (ConstBytes rest{read.get_data_ptr(), read.get_data_length()}; !rest.empty();
         rest = rest.subspan(layout.stride)) {
        const std::uint32_t next = queue.codec->next_slot(rest.first(layout.stride));
        if (next >= layout.slots) {
            return fail(queue, "ring-geometry",
                        fmt::format("slot {} links to slot {} of {}", queue.at.head, next, layout.slots));
        }
        take_slots(queue, read.buffer, rest.first(layout.stride));
        if (std::exchange(queue.at.head, next) + 1 != next) break;
    }
    queue.at.reading_links = false;
    fetch_linked(queue);
}

void WorkQueueEngine::take_resident(const ResidentRead& read) {
    Queue* queue = find(read.queue);
    if (queue == nullptr) return;
    pushed_ += read.bytes.size() / queue->layout().stride;
    const Buffer copy = Buffer::copy_of(read.bytes);
    take_slots(*queue, copy, copy.bytes());
}

void WorkQueueEngine::take_slots(Queue& queue, const Buffer& buffer, ConstBytes bytes) {
    const std::size_t stride = queue.layout().stride;
    Buffer joined;
    if (!queue.at.partial.empty()) {
        queue.at.partial.insert(queue.at.partial.end(), bytes.begin(), bytes.end());
        joined = Buffer::copy_of(queue.at.partial);
        bytes = joined.bytes();
    }
    while (bytes.size() >= stride) {
        const std::uint32_t slots = queue.codec->slots_of(bytes.first(stride));
        if (slots == 0 || slots > std::min<std::uint32_t>(queue.layout().slots, 0xffff)) {
            return fail(queue, "descriptor-size", fmt::format("a descriptor claims {} slots", slots));
        }
        if (bytes.size() < slots * stride) break;
        queue.at.staged.push({joined ? joined : buffer, bytes.first(slots * stride)});
        bytes = bytes.subspan(slots * stride);
        if (auto* observer = RequestObserver::current; observer != nullptr && queue.is_send())
            observer->descriptor_arrived(*this, QpHandle{queue.id.handle});
    }
    queue.at.partial.assign(bytes.begin(), bytes.end());
    schedule_staged(queue);
    if (!queue.at.partial.empty()) fetch(queue);
}

} // namespace rnicsim::adapter
