#include <rnicsim/adapter/descriptor_fetcher.hpp>

namespace rnicsim::adapter {

void DescriptorFetcher::ring(WorkQueue& queue, const Doorbell& doorbell) {
    if (queue.is_send()) {
        engine_.doorbell_rung(QpHandle{doorbell.handle});
        load_context(queue);
    }
    if (doorbell.meaning == Doorbell::Index::in_memory) return read_producer_index(queue);
    if (!advance_producer(queue, doorbell.meaning, doorbell.index)) return;

    // A pushed descriptor is of use only when no earlier one is still to come; otherwise it is fetched like the rest.
    const RingLayout& layout = queue.layout();
    const std::uint64_t end = queue.fetch.produced * layout.stride;
    std::uint64_t arrived = queue.issue.issued * layout.stride + queue.fetch.partial.size();
    for (std::size_t i = 0; !doorbell.pushed.empty() && i < queue.issue.staged.size(); ++i) {
        arrived += queue.issue.staged[i].bytes.size();
    }
    if (!doorbell.pushed.empty() && arrived == queue.fetch.requested_bytes && arrived + doorbell.pushed.size() == end &&
        queue.issue.staged.size() < prefetch_depth_ && listener_.takes_pushed(queue, doorbell.pushed)) {
        ++pushed_;
        queue.fetch.requested_bytes = end;
        const Buffer copy = Buffer::copy_of(doorbell.pushed);
        take_slots(queue, copy, copy.bytes());
    } else {
        fetch(queue);
    }
}

void DescriptorFetcher::load_context(WorkQueue& queue) {
    if (queue.fetch.loading_context || engine_.contexts->holds(queue.number)) return;
    queue.fetch.loading_context = true;
    engine_.contexts->fill([this, reference = queue.reference()] {
        WorkQueue* loaded = queues_.find(reference);
        if (loaded == nullptr) return;
        loaded->fetch.loading_context = false;
        listener_.descriptors_staged(*loaded);
        fetch(*loaded);
    });
}

void DescriptorFetcher::read_producer_index(WorkQueue& queue) {
    const std::optional<BusAddress>& address = queue.layout().producer_index;
    queue.fetch.index_changed = queue.fetch.reading_index;
    if (!address || std::exchange(queue.fetch.reading_index, true)) return;
    ++index_reads_;
    dma_.read(*address, sizeof(std::uint32_t),
              [this, reference = queue.reference()](Transaction& read) { take_producer_index(reference, read); });
}

void DescriptorFetcher::take_producer_index(QueueReference reference, const Transaction& read) {
    WorkQueue* queue = queues_.find(reference);
    if (queue == nullptr) return;
    queue->fetch.reading_index = false;
    if (!read.is_response_ok()) return fail_read(*queue, read, "producer index");
    const std::uint32_t index = queue->codec->decode_index(load<std::uint32_t>(read.get_data_ptr()));
    if (!advance_producer(*queue, Doorbell::Index::absolute, index)) return;
    fetch(*queue);
    if (queue->fetch.index_changed) read_producer_index(*queue);
    listener_.producer_index_read(*queue);
}

bool DescriptorFetcher::advance_producer(WorkQueue& queue, Doorbell::Index meaning, std::uint32_t index) {
    const RingLayout& layout = queue.layout();
    const auto step = meaning == Doorbell::Index::increment ? index : layout.distance(queue.fetch.produced, index);
    if (!step || queue.fetch.produced + *step - queue.issue.retired > layout.slots) {
        listener_.queue_unusable(
            queue, "producer-index",
            fmt::format("producer index {} follows {}, with the consumer at {} in a ring of {} slots", index,
                        queue.fetch.produced % layout.index_modulus, queue.issue.retired % layout.index_modulus,
                        layout.slots));
        return false;
    }
    queue.fetch.produced += *step;
    (queue.is_send() ? send_producer_ : receive_producer_).set(queue.fetch.produced % layout.index_modulus);
    if (engine_.producer_moved.heard()) engine_.producer_moved(queue.id, queue.fetch.produced % layout.index_modulus);
    return true;
}

Untaken DescriptorFetcher::unannounced(QueueId id, const Peek& peek) const {
    const WorkQueue* queue = queues_.find(id);
    if (queue == nullptr || queue->issue.dead || queue->codec->polled || queue->fetch.reading_index) return {};
    const RingLayout& layout = queue->layout();
    std::uint32_t word = 0;
    if (!layout.producer_index || !peek(*layout.producer_index, writable_bytes_of(word))) return {};
    const std::uint64_t produced = queue->fetch.produced;
    const auto step = layout.distance(produced, queue->codec->decode_index(word));
    if (!step || produced + *step - queue->issue.retired > layout.slots) return {};
    return {*step, produced};
}

void DescriptorFetcher::fetch(WorkQueue& queue) {
    const RingLayout& layout = queue.layout();
    if (queue.fetch.loading_context || queue.issue.dead) return;
    if (queue.codec->linked) return fetch_linked(queue);
    // A descriptor longer than the prefetch depth must still arrive whole.
    const std::uint64_t depth = prefetch_depth_ + queue.fetch.partial.size() / layout.stride;
    const std::uint64_t produced = queue.fetch.produced * layout.stride;
    const std::uint64_t limit = std::min(produced, (queue.issue.issued + depth) * layout.stride);
    const std::uint64_t batch = std::min<std::uint64_t>(fetch_size_, divide_rounding_up(depth, 2) * layout.stride);

    while (queue.fetch.requested_bytes < limit) {
        const std::uint64_t position = queue.fetch.requested_bytes % layout.size();
        const std::uint64_t size = std::min({batch, produced - queue.fetch.requested_bytes, layout.run_from(position)});
        // Waiting for room for a whole batch saves reads, and is safe while the unit has work.
        if (queue.fetch.requested_bytes + size > limit && !queue.issue.staged.empty()) break;
        queue.fetch.requested_bytes += size;
        if (!queue.codec->resident.empty()) {
            resident_reads_.push(engine_.now(), {queue.reference(), queue.codec->resident.subspan(position, size)});
            continue;
        }
        ++fetches_;
        fetch_.pulse(1, engine_.now());
        dma_.read(layout.address_of(position), size, [this, reference = queue.reference()](Transaction& read) {
            WorkQueue* target = queues_.find(reference);
            if (target == nullptr) return;
            if (!read.is_response_ok()) return fail_read(*target, read, "ring");
            take_slots(*target, read.buffer, data_of(read));
        });
    }
    note_lack_of_room(queue, queue.is_send() && queue.fetch.requested_bytes < produced);
}

void DescriptorFetcher::note_lack_of_room(WorkQueue& queue, bool lacks) {
    if (std::exchange(queue.fetch.lacks_room, lacks) == lacks) return;
    lacks ? ++queues_without_room_ : --queues_without_room_;
    prefetch_exhausted_.set(queues_without_room_ != 0, engine_.now());
}

// Reads a batch on the guess that the list runs straight on, and uses it as far as that holds.
void DescriptorFetcher::fetch_linked(WorkQueue& queue) {
    if (queue.issue.issued == queue.fetch.produced || std::exchange(queue.fetch.reading_links, true)) return;
    const RingLayout& layout = queue.layout();
    const std::uint64_t position = std::uint64_t{queue.fetch.head} * layout.stride;
    const std::uint64_t room = std::min(fetch_size_, layout.run_from(position)) / layout.stride;
    const std::uint64_t slots = std::clamp<std::uint64_t>(room, 1, queue.fetch.produced - queue.issue.issued);
    if (layout.run_from(position) < layout.stride)
        return listener_.queue_unusable(queue, "ring-geometry", "a slot crosses a page");
    ++fetches_;
    fetch_.pulse(1, engine_.now());
    dma_.read(layout.address_of(position), slots * layout.stride,
              [this, reference = queue.reference()](Transaction& read) {
                  if (WorkQueue* target = queues_.find(reference)) take_linked(*target, read);
              });
}

void DescriptorFetcher::take_linked(WorkQueue& queue, const Transaction& read) {
    if (!read.is_response_ok()) return fail_read(queue, read, "ring");
    const RingLayout& layout = queue.layout();
    for (ConstBytes rest{read.get_data_ptr(), read.get_data_length()}; !rest.empty();
         rest = rest.subspan(layout.stride)) {
        const std::uint32_t next = queue.codec->next_slot(rest.first(layout.stride));
        if (next >= layout.slots) {
            return listener_.queue_unusable(
                queue, "ring-geometry",
                fmt::format("slot {} links to slot {} of {}", queue.fetch.head, next, layout.slots));
        }
        take_slots(queue, read.buffer, rest.first(layout.stride));
        if (std::exchange(queue.fetch.head, next) + 1 != next) break;
    }
    queue.fetch.reading_links = false;
    fetch_linked(queue);
}

void DescriptorFetcher::take_resident(const ResidentRead& read) {
    WorkQueue* queue = queues_.find(read.queue);
    if (queue == nullptr) return;
    pushed_ += read.bytes.size() / queue->layout().stride;
    const Buffer copy = Buffer::copy_of(read.bytes);
    take_slots(*queue, copy, copy.bytes());
}

void DescriptorFetcher::take_slots(WorkQueue& queue, const Buffer& buffer, ConstBytes bytes) {
    const std::size_t stride = queue.layout().stride;
    Buffer joined;
    if (!queue.fetch.partial.empty()) {
        queue.fetch.partial.insert(queue.fetch.partial.end(), bytes.begin(), bytes.end());
        joined = Buffer::copy_of(queue.fetch.partial);
        bytes = joined.bytes();
    }
    while (bytes.size() >= stride) {
        const std::uint32_t slots = queue.codec->slots_of(bytes.first(stride));
        if (slots == 0 || slots > std::min<std::uint32_t>(queue.layout().slots, 0xffff)) {
            return listener_.queue_unusable(queue, "descriptor-size",
                                            fmt::format("a descriptor claims {} slots", slots));
        }
        if (bytes.size() < slots * stride) break;
        queue.issue.staged.push({joined ? joined : buffer, bytes.first(slots * stride)});
        bytes = bytes.subspan(slots * stride);
        if (engine_.descriptor_arrived.heard() && queue.is_send())
            engine_.descriptor_arrived(QpHandle{queue.id.handle});
    }
    queue.fetch.partial.assign(bytes.begin(), bytes.end());
    listener_.descriptors_staged(queue);
    if (!queue.fetch.partial.empty()) fetch(queue);
}

void DescriptorFetcher::fail_read(WorkQueue& queue, const Transaction& read, std::string_view what) {
    listener_.queue_unusable(queue, read.abandoned ? "" : "dma-unmapped",
                             fmt::format("the {} at {:#x} cannot be read", what, read.get_address()));
}

} // namespace rnicsim::adapter
