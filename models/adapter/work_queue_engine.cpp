/// The work-queue engine's table of queues, and a descriptor's way from the chip to the backend.
#include <rnicsim/adapter/page_walker.hpp>
#include <rnicsim/adapter/request_observer.hpp>
#include <rnicsim/adapter/work_queue.hpp>

namespace rnicsim::adapter {

void WorkQueueEngine::Parameters::declare(ParameterList& list) {
    list.add_size("fetch_size", fetch_size, {16, 4 * KiB}, "Most descriptor bytes in one DMA read");
    list.add("prefetch_depth", prefetch_depth, {1, 4096}, "Slots of a queue that may be fetched ahead of its unit");
    list.add("units", units, {1, 256}, "Processing units; each QP is served by one");
    list.add("request_time", request_time, {0ns, 100us}, "How long a send request occupies its unit");
    list.add("latency", latency, {0ns, 100us}, "Further delay of a send request, during which the unit is free");
}

WorkQueueEngine::Unit::Unit(WorkQueueEngine& engine, std::string unit_name)
    : name(std::move(unit_name)), resource(engine, name), finishing([&engine](Reference reference) {
          if (Queue* queue = engine.find(reference)) {
              ++queue->at.overdue;
              engine.issue(*queue);
          }
      }) {}

WorkQueueEngine::WorkQueueEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                                 roce::WorkSink& backend, ContextCache& contexts, std::uint32_t max_fast_register_pages)
    : Module(name), parameters_(parameters), backend_(backend), contexts_(contexts),
      max_fast_register_pages_(max_fast_register_pages) {
    for (std::uint32_t unit = 0; unit < parameters.units; ++unit)
        units_.emplace_back(*this, fmt::format("unit{}", unit));
}

WorkQueueEngine::~WorkQueueEngine() = default;

WorkQueueEngine::Queue* WorkQueueEngine::find(QueueId id) const {
    const auto& table = queues_[raw(id.kind)];
    return id.handle < table.size() ? table[id.handle].get() : nullptr;
}

WorkQueueEngine::Queue* WorkQueueEngine::find(Reference reference) const {
    Queue* queue = find(QueueId{static_cast<Doorbell::Kind>(reference.kind), reference.handle});
    return queue != nullptr && queue->serial == reference.serial && !queue->at.dead ? queue : nullptr;
}

void WorkQueueEngine::open(QueueId id, std::uint32_t number, ContextHandle context,
                           std::unique_ptr<WorkQueueCodec> codec) {
    auto& table = queues_[raw(id.kind)];
    if (id.handle >= table.size()) table.resize(id.handle + 1);
    table[id.handle] = std::make_unique<Queue>(Queue{id, number, context, 0, std::move(codec)});
    reset(id);
}

void WorkQueueEngine::reset(QueueId id) {
    Queue* queue = find(id);
    if (queue == nullptr) return;
    note_lack_of_room(*queue, false);
    queue->at = {};
    if (peek && !queue->codec->linked) queue->watch = std::make_unique<DescriptorWatch>(*queue->codec, peek);
    if (auto* observer = RequestObserver::current; observer != nullptr && queue->is_send())
        observer->queue_reset(*this, QpHandle{id.handle});
    queue->serial = ++serials_ % (1U << 30);
    end_search(*queue);
}

void WorkQueueEngine::close(QueueId id) {
    reset(id);
    if (find(id) != nullptr) queues_[raw(id.kind)][id.handle].reset();
}

std::optional<ContextHandle> WorkQueueEngine::owner_of(QueueId id) const {
    const Queue* queue = find(id);
    return queue != nullptr ? std::optional(queue->context) : std::nullopt;
}

WorkQueueEngine::Backlog WorkQueueEngine::backlog_of(QueueId id) const {
    const Queue* queue = find(id);
    return queue != nullptr ? Backlog{queue->at.produced - queue->at.issued, queue->at.unretired_sizes.size()}
                            : Backlog{};
}

void WorkQueueEngine::schedule_staged(Queue& queue) {
    if (queue.at.loading_context) return;
    const std::size_t fresh = queue.at.staged.size() - queue.at.scheduled;
    queue.at.scheduled += fresh;
    if (!queue.is_send()) {
        queue.at.overdue += fresh;
        return issue(queue);
    }
    Unit& unit = units_[queue.id.handle % units_.size()];
    for (std::size_t i = 0; i < fresh; ++i) {
        unit.finishing.push(unit.resource.occupy(now(), parameters_.request_time) + parameters_.latency,
                            queue.reference());
    }
}

void WorkQueueEngine::issue(Queue& queue) {
    while (queue.at.overdue > 0 && !queue.at.reading_pages) {
        const roce::Origin origin = decode(queue);
        if (descriptor_.request.opcode == Opcode::fast_register && origin.fault == Status::success) {
            return register_pages(queue, origin);
        }
        hand_over(queue, origin, {});
    }
    fetch(queue);
}

roce::Origin WorkQueueEngine::decode(Queue& queue) {
    const std::uint64_t index = queue.codec->linked ? queue.at.head : queue.at.issued;
    roce::Origin origin{static_cast<std::uint32_t>(index % queue.layout().slots)};
    SendRequest& request = descriptor_.request;
    request = {};
    descriptor_.sges.clear();
    try {
        queue.codec->decode(queue.at.staged.front().bytes, index, descriptor_);
        request.sges = descriptor_.sges;
        device::require(request.opcode != Opcode::fast_register ||
                            request.binding.directory.pages <= max_fast_register_pages_,
                        "size-limit", "the registration has {} pages, above the published limit of {}",
                        request.binding.directory.pages, max_fast_register_pages_);
    } catch (const device::Refusal& refusal) {
        origin.fault = Status::local_qp_operation_error;
        request = {.id = request.id, .opcode = request.opcode};
        diagnose({refusal.rule, fmt::format("{} slot {}", queue.subject(), origin.slot), refusal.what(),
                  "completes with LOC_QP_OP_ERR when its turn comes"});
    }
    return origin;
}

void WorkQueueEngine::register_pages(Queue& queue, roce::Origin origin) {
    queue.at.reading_pages = true;
    const SendRequest& request = descriptor_.request;
    const SendRequest kept{
        .id = request.id, .opcode = request.opcode, .flags = request.flags, .binding = request.binding};
    walk_pages(dma, kept.binding.directory, nullptr,
               [this, reference = queue.reference(), kept, origin](PageWalk& walk) mutable {
                   Queue* target = find(reference);
                   if (target == nullptr) return;
                   if (walk.fault) {
                       origin.fault = Status::local_protection_error;
                       diagnose({walk.fault->rule, fmt::format("{} slot {}", target->subject(), origin.slot),
                                 walk.fault->what(), "completes with LOC_PROT_ERR when its turn comes"});
                   }
                   target->at.reading_pages = false;
                   descriptor_.request = kept;
                   hand_over(*target, origin, walk.pages);
                   issue(*target);
               });
}

void WorkQueueEngine::hand_over(Queue& queue, roce::Origin origin, std::span<const BusAddress> pages) {
    const Queue::Staged staged = queue.at.staged.pop(); // inline data points into it
    const auto slots = static_cast<std::uint16_t>(staged.bytes.size() / queue.layout().stride);
    --queue.at.overdue;
    --queue.at.scheduled;
    queue.at.issued += slots;
    queue.at.unretired_sizes.push(slots);
    if (queue.watch) report(queue, queue.watch->take(slots));

    const SendRequest& request = descriptor_.request;
    const Opcode opcode = queue.is_send() ? request.opcode : Opcode::receive;
    ++(queue.is_send() ? sends_ : receives_);
    issue_.pulse(1, now());
    qp_.set(queue.number);
    opcode_.set(raw(opcode));
    request_id_.set(request.id);
    if (logging()) {
        log("{} slot {}: {}, id {:#x}, {} SGEs", queue.subject(), origin.slot, name_of(opcode), request.id,
            request.sges.size());
    }

    if (queue.is_send()) {
        const QpHandle qp{queue.id.handle};
        if (auto* observer = RequestObserver::current) observer->issued(*this, qp, QpNumber{queue.number}, request);
        return backend_.post_send(qp, request, origin, pages);
    }
    if (queue.id.kind == Doorbell::Kind::receive) {
        backend_.post_receive(QpHandle{queue.id.handle}, {request.id, request.sges}, origin);
    } else {
        backend_.post_shared_receive(SrqHandle{queue.id.handle}, {request.id, request.sges}, origin);
    }
    end_search(queue);
}

void WorkQueueEngine::retire(QueueId id, bool publish) {
    Queue* queue = find(id);
    if (queue == nullptr || queue->at.unretired_sizes.empty()) return;
    const RingLayout& layout = queue->layout();
    if (queue->watch) report(*queue, queue->watch->retire(queue->at.unretired_sizes.front()));
    queue->at.retired += queue->at.unretired_sizes.pop();
    const auto index = static_cast<std::uint32_t>(queue->at.retired % layout.index_modulus);
    (queue->is_send() ? send_consumer_ : receive_consumer_).set(index);
    if (publish && layout.consumer_index) dma.write(*layout.consumer_index, bytes_of(index));
    if (queue->codec->polled && !queue->busy() && !queue->at.dead &&
        queue->at.unretired_sizes.size() < parameters_.prefetch_depth) {
        read_producer_index(*queue);
    }
}

bool WorkQueueEngine::find_receives(QueueId id, std::function<void()> done) {
    Queue* queue = find(id);
    if (queue == nullptr || queue->at.dead) return false;
    if (queue->codec->polled) read_producer_index(*queue);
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
    const Queue* queue = find(id);
    if (queue == nullptr || !queue->codec->polled || parameters_.as_in_format_1) return false;
    return recounting_ = find_receives(id, std::move(done));
}

void WorkQueueEngine::watch_for_flush(QueueId id) {
    Queue* queue = find(id);
    if (queue == nullptr || !queue->codec->polled) return;
    queue->at.flush_gap = 1us;
    queue->at.flush_watch_start = now();
    queue->at.next_flush_look = now() + queue->at.flush_gap;
    flush_looks_.push(queue->at.next_flush_look, queue->reference());
}

void WorkQueueEngine::look_for_flush(Reference reference) {
    Queue* queue = find(reference);
    if (queue == nullptr || now() < queue->at.next_flush_look) return;
    read_producer_index(*queue);
    const Duration gap = queue->at.flush_gap = next_flush_gap(*queue);
    queue->at.next_flush_look = gap != never ? now() + gap : never;
    if (gap != never) flush_looks_.push(queue->at.next_flush_look, reference);
}

// The gaps double up to a millisecond. They then grow with the wait and with the number of failed QPs, so that polling
// stays cheap; and they end, so that a simulation with nothing else to do can.
Duration WorkQueueEngine::next_flush_gap(const Queue& queue) const {
    const Duration doubled = 2 * queue.at.flush_gap;
    if (parameters_.as_in_format_1) return doubled < 1s ? doubled : never;
    const Duration waited = now() - queue.at.flush_watch_start;
    const Duration round = 50us * static_cast<std::int64_t>(flush_looks_.size());
    return waited < 1h ? std::min(doubled, std::max<Duration>({1ms, waited / 1000, round})) : never;
}

void WorkQueueEngine::end_search(const Queue& queue) {
    if (searched_ != &queue || (recounting_ && queue.at.reading_index && !queue.at.dead)) return;
    searched_ = nullptr;
    std::exchange(search_done_, nullptr)();
}

void WorkQueueEngine::foresee(const Doorbell& doorbell) {
    if (const auto& watch = find(QueueId{doorbell.kind, doorbell.handle})->watch) watch->announce(doorbell);
}

void WorkQueueEngine::report(const Queue& queue, std::optional<Diagnosis> finding) const {
    if (!finding) return;
    finding->subject = fmt::format("{} {}", queue.subject(), finding->subject);
    diagnose(*finding);
}

void WorkQueueEngine::fail(Queue& queue, std::string_view rule, std::string detail) {
    const bool shared = queue.id.kind == Doorbell::Kind::shared_receive;
    diagnose({rule, queue.subject() + (shared ? "" : " queue"), std::move(detail),
              shared ? "raised SRQ_ERR; its QPs are now in ERR" : "raised QP_FATAL; the QP is now in ERR"});
    stop(queue);
}

void WorkQueueEngine::fail_read(Queue& queue, const Transaction& read, std::string_view what) {
    if (read.abandoned) return stop(queue);
    fail(queue, "dma-unmapped", fmt::format("the {} cannot be read", what));
}

void WorkQueueEngine::stop(Queue& queue) {
    queue.at.dead = true;
    note_lack_of_room(queue, false);
    end_search(queue);
    if (on_failure) on_failure(queue.id);
}

} // namespace rnicsim::adapter
