#include <rnicsim/adapter/work_queue_engine.hpp>

#include <rnicsim/adapter/page_walker.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void WorkQueueEngine::Parameters::declare(ParameterList& list) {
    list.add_size("fetch_size", fetch_size, {16, 4 * KiB}, "Most descriptor bytes in one DMA read");
    list.add("prefetch_depth", prefetch_depth, {1, 4096}, "Slots of a queue that may be fetched ahead of its unit");
    list.add("units", units, {1, 256}, "Processing units; each QP is served by one");
    list.add("request_time", request_time, {0ns, 100us}, "How long a send request occupies its unit");
    list.add("latency", latency, {0ns, 100us}, "Further delay of a send request, during which the unit is free");
    list.add("read_time", read_time, {0ns, 100us},
             "After a READ or an atomic, its unit hands over nothing for this long");
    list.add_choice("pushed", pushed, {"all", "inline", "none"},
                    "The pushed descriptors that are used, not fetched; inline takes READs too, as on ConnectX-3");
}

WorkQueueEngine::Unit::Unit(WorkQueueEngine& engine, std::string unit_name)
    : name(std::move(unit_name)), resource(engine, name),
      finishing([this, &engine](QueueReference reference) { engine.finish(*this, reference); }) {
    if (engine.parameters_.read_time != 0ns) reads = std::make_unique<ReadTracker>(engine, *this);
}

WorkQueueEngine::ReadTracker::ReadTracker(WorkQueueEngine& engine, const Unit& unit)
    : name(unit.name + "_reads"), resource(engine, name), free([this, &engine] { engine.resume(*this); }) {}

WorkQueueEngine::WorkQueueEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                                 std::uint32_t max_fast_register_pages)
    : WorkQueueBlock(name), parameters_(in_range(parameters)), max_fast_register_pages_(max_fast_register_pages) {
    for (std::uint32_t unit = 0; unit < parameters.units; ++unit)
        units_.emplace_back(*this, fmt::format("unit{}", unit));
}

void WorkQueueEngine::open(QueueId id, std::uint32_t number, ContextHandle context,
                           std::unique_ptr<WorkQueueCodec> codec) {
    queues_.add({id, number, context, 0, std::move(codec)});
    reset(id);
}

void WorkQueueEngine::reset(QueueId id) {
    WorkQueue* queue = queues_.find(id);
    if (queue == nullptr) return;
    fetcher_.forget(*queue);
    if (wqes.size() != 0 && queue->is_send()) wqes->reset(QpNumber{queue->number});
    queues_.reset(*queue);
    queue_reset(id, queue->number, *queue->codec);
    end_search(*queue);
}

void WorkQueueEngine::close(QueueId id) {
    if (queues_.find(id) == nullptr) return;
    reset(id);
    queue_closed(id);
    queues_.remove(id);
}

void WorkQueueEngine::ring(const Doorbell& doorbell) {
    WorkQueue* queue = queues_.find(QueueId{doorbell.kind, doorbell.handle});
    if (queue == nullptr) refuse_closed_queue(*this, "work queue", doorbell.handle);
    if (!queue->issue.dead) fetcher_.ring(*queue, doorbell);
}

std::optional<ContextHandle> WorkQueueEngine::owner_of(const Doorbell& doorbell) const {
    const WorkQueue* queue = queues_.find(QueueId{doorbell.kind, doorbell.handle});
    return queue != nullptr ? std::optional(queue->context) : std::nullopt;
}

WorkQueueEngine::Backlog WorkQueueEngine::backlog_of(QueueId id) const {
    const WorkQueue* queue = queues_.find(id);
    return queue != nullptr ? Backlog{queue->fetch.produced - queue->issue.issued, queue->issue.unretired_sizes.size()}
                            : Backlog{};
}

void WorkQueueEngine::descriptors_staged(WorkQueue& queue) {
    if (queue.fetch.loading_context) return;
    const std::size_t fresh = queue.issue.staged.size() - queue.issue.scheduled;
    queue.issue.scheduled += fresh;
    if (!queue.is_send()) {
        queue.issue.overdue += fresh;
        return issue(queue);
    }
    Unit& unit = unit_of(queue);
    for (std::size_t i = 0; i < fresh; ++i) {
        unit.finishing.push(unit.resource.occupy(now(), parameters_.request_time) + parameters_.latency,
                            queue.reference());
    }
}

inline void WorkQueueEngine::finish(Unit& unit, QueueReference reference) {
    if (!unit.reads) return give_turn(reference);
    unit.reads->waiting.push(reference);
    resume(*unit.reads);
}

void WorkQueueEngine::resume(ReadTracker& reads) {
    while (!reads.waiting.empty() && reads.resource.free_at() <= now()) give_turn(reads.waiting.pop());
    if (!reads.waiting.empty()) reads.free.wake_at(reads.resource.free_at());
}

inline void WorkQueueEngine::give_turn(QueueReference reference) {
    WorkQueue* queue = queues_.find(reference);
    if (queue == nullptr) return;
    ++queue->issue.overdue;
    issue(*queue);
}

bool WorkQueueEngine::takes_pushed(WorkQueue& queue, ConstBytes descriptor) {
    if (takes_all_pushed_) return true;
    if (parameters_.pushed == "none" || queue.issue.reading_pages) return false;
    Descriptor decoded;
    try {
        queue.codec->decode(descriptor, queue.fetch.requested_bytes / queue.layout().stride, decoded);
    } catch (const device::Refusal&) {
        return false; // it is reported when it has been fetched
    }
    return decoded.request.opcode == Opcode::read || (decoded.request.flags & send_flags::inline_data) != 0;
}

void WorkQueueEngine::issue(WorkQueue& queue) {
    while (queue.issue.overdue > 0 && !queue.issue.reading_pages) {
        const roce::Origin origin = decode(queue);
        if (descriptor_.request.opcode == Opcode::fast_register && origin.fault == Status::success) {
            if (descriptor_.request.update == nullptr || descriptor_.listed_pages != 0)
                return register_pages(queue, origin);
            hand_over(queue, origin, descriptor_.pages);
        } else {
            hand_over(queue, origin, {});
        }
    }
    fetcher_.fetch(queue);
}

roce::Origin WorkQueueEngine::decode(WorkQueue& queue) {
    const std::uint64_t index = queue.codec->linked ? queue.fetch.head : queue.issue.issued;
    roce::Origin origin{static_cast<std::uint32_t>(index % queue.layout().slots)};
    SendRequest& request = descriptor_.request;
    static constexpr SendRequest blank; // copied faster than a new one is cleared
    request = blank;
    descriptor_.sges.clear();
    try {
        queue.codec->decode(queue.issue.staged.front().bytes, index, descriptor_);
        request.sges = descriptor_.sges;
        device::require(request.opcode != Opcode::fast_register ||
                            request.binding.directory.pages <= max_fast_register_pages_,
                        "size-limit", "the registration has {} pages, above the published limit of {}",
                        request.binding.directory.pages, max_fast_register_pages_);
    } catch (const device::Refusal& refusal) {
        origin.fault = Status::local_qp_operation_error;
        request = {.id = request.id, .opcode = request.opcode};
        diagnose({refusal.rule, fmt::format("{} slot {}", name_of_queue(queue.id, queue.number), origin.slot),
                  refusal.what(), "completes with LOC_QP_OP_ERR when its turn comes"});
    }
    return origin;
}

void WorkQueueEngine::register_pages(WorkQueue& queue, roce::Origin origin) {
    queue.issue.reading_pages = true;
    const SendRequest& request = descriptor_.request;
    // An update stays with its codec, which decodes nothing more meanwhile.
    const SendRequest kept{.id = request.id,
                           .opcode = request.opcode,
                           .flags = request.flags,
                           .binding = request.binding,
                           .update = request.update};
    auto finish = [this, reference = queue.reference(), kept, origin](PageWalk& walk) mutable {
        WorkQueue* target = queues_.find(reference);
        if (target == nullptr) return;
        if (walk.fault) {
            origin.fault = Status::local_protection_error;
            diagnose({walk.fault->rule,
                      fmt::format("{} slot {}", name_of_queue(target->id, target->number), origin.slot),
                      walk.fault->what(), "completes with LOC_PROT_ERR when its turn comes"});
        }
        if (kept.update != nullptr) {
            for (BusAddress& page : walk.pages) page = target->codec->decode_page(raw(page));
        }
        target->issue.reading_pages = false;
        descriptor_.request = kept;
        hand_over(*target, origin, walk.pages);
        issue(*target);
    };
    if (kept.update == nullptr) return walk_pages(dma, kept.binding.directory, nullptr, finish);
    read_page_list(dma, descriptor_.page_list, descriptor_.listed_pages, finish);
}

void WorkQueueEngine::hand_over(WorkQueue& queue, roce::Origin origin, std::span<const BusAddress> pages) {
    const WorkQueue::Staged staged = queue.issue.staged.pop(); // inline data points into it
    const auto slots = static_cast<std::uint16_t>(staged.bytes.size() / queue.layout().stride);
    --queue.issue.overdue;
    --queue.issue.scheduled;
    queue.issue.issued += slots;
    queue.issue.unretired_sizes.push(slots);
    slots_taken(queue.id, slots);

    const SendRequest& request = descriptor_.request;
    const Opcode opcode = queue.is_send() ? request.opcode : Opcode::receive;
    ++(queue.is_send() ? sends_ : receives_);
    issue_.pulse(1, now());
    qp_.set(queue.number);
    opcode_.set(raw(opcode));
    request_id_.set(request.id);
    if (logging()) {
        log("{} slot {}: {}, id {:#x}, {} SGEs", name_of_queue(queue.id, queue.number), origin.slot, name_of(opcode),
            request.id, request.sges.size());
    }

    if (queue.is_send()) {
        const QpHandle qp{queue.id.handle};
        if (parameters_.read_time != 0ns && opcode >= Opcode::read && opcode <= Opcode::fetch_add)
            unit_of(queue).reads->resource.occupy(now(), parameters_.read_time);
        if (wqes.size() != 0) wqes->issue(QpNumber{queue.number});
        request_issued(qp, QpNumber{queue.number}, request);
        return requests->post_send(qp, request, origin, pages);
    }
    if (queue.id.kind == Doorbell::Kind::receive) {
        requests->post_receive(QpHandle{queue.id.handle}, {request.id, request.sges}, origin);
    } else {
        requests->post_shared_receive(SrqHandle{queue.id.handle}, {request.id, request.sges}, origin);
    }
    end_search(queue);
}

void WorkQueueEngine::retire(QueueId id, bool publish) {
    WorkQueue* queue = queues_.find(id);
    if (queue == nullptr || queue->issue.unretired_sizes.empty()) return;
    const RingLayout& layout = queue->layout();
    if (wqes.size() != 0 && queue->is_send()) wqes->retire(QpNumber{queue->number});
    slots_retired(id, queue->issue.unretired_sizes.front());
    queue->issue.retired += queue->issue.unretired_sizes.pop();
    const auto index = static_cast<std::uint32_t>(queue->issue.retired % layout.index_modulus);
    (queue->is_send() ? send_consumer_ : receive_consumer_).set(index);
    consumer_moved(id, index);
    if (publish && layout.consumer_index) dma.write(*layout.consumer_index, bytes_of(index));
    if (queue->codec->polled && !queue->busy() && !queue->issue.dead &&
        queue->issue.unretired_sizes.size() < parameters_.prefetch_depth) {
        fetcher_.read_producer_index(*queue);
    }
}

bool WorkQueueEngine::find_receives(QueueId id, std::function<void()> done) {
    WorkQueue* queue = queues_.find(id);
    if (queue == nullptr || queue->issue.dead) return false;
    if (queue->codec->polled) fetcher_.read_producer_index(*queue);
    if (!queue->busy()) return false;
    if (done) {
        searched_ = queue;
        recounting_ = false;
        search_done_ = std::move(done);
    }
    return true;
}

std::uint64_t WorkQueueEngine::unfetched_receives(QueueId id) const {
    return parameters_.as_in_format_1 ? 0 : backlog_of(id).unissued_slots;
}

bool WorkQueueEngine::recount_receives(QueueId id, std::function<void()> done) {
    const WorkQueue* queue = queues_.find(id);
    if (queue == nullptr || !queue->codec->polled || parameters_.as_in_format_1) return false;
    return recounting_ = find_receives(id, std::move(done));
}

bool WorkQueueEngine::is_fetching(QueueId id) const {
    const WorkQueue* queue = queues_.find(id);
    return queue != nullptr && queue->busy();
}

void WorkQueueEngine::watch_for_flush(QueueId id) {
    WorkQueue* queue = queues_.find(id);
    if (queue != nullptr && queue->codec->polled) flush_poller_.watch(*queue);
}

void WorkQueueEngine::producer_index_read(WorkQueue& queue) {
    if (!queue.busy() || recounting_) end_search(queue);
}

void WorkQueueEngine::end_search(const WorkQueue& queue) {
    if (searched_ != &queue || (recounting_ && queue.fetch.reading_index && !queue.issue.dead)) return;
    searched_ = nullptr;
    std::exchange(search_done_, nullptr)();
}

void WorkQueueEngine::queue_unusable(WorkQueue& queue, std::string_view rule, std::string detail) {
    const bool shared = queue.id.kind == Doorbell::Kind::shared_receive;
    if (!rule.empty()) {
        diagnose({rule, name_of_queue(queue.id, queue.number) + (shared ? "" : " queue"), std::move(detail),
                  shared ? "raised SRQ_ERR; its QPs are now in ERR" : "raised QP_FATAL; the QP is now in ERR"});
    }
    queue.issue.dead = true;
    fetcher_.forget(queue);
    end_search(queue);
    if (failures.size() != 0) failures->work_queue_failed(queue.id);
}

} // namespace rnicsim::adapter
