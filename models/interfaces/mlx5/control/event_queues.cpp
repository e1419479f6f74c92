#include <rnicsim/abi/names.hpp>
#include <rnicsim/interfaces/mlx5/control/event_queues.hpp>

#include <deque>

namespace rnicsim::interfaces::hca {
namespace {

using mlx5::EventCode;

constexpr auto event_codes = std::to_array<std::pair<EventType, EventCode>>({
    {EventType::cq_error, EventCode::cq_error},
    {EventType::qp_fatal, EventCode::queue_fatal},
    {EventType::qp_request_error, EventCode::request_error},
    {EventType::qp_access_error, EventCode::access_error},
    {EventType::communication_established, EventCode::communication_established},
    {EventType::send_queue_drained, EventCode::send_queue_drained},
    {EventType::port_active, EventCode::port_change},
    {EventType::port_error, EventCode::port_change},
    {EventType::srq_error, EventCode::srq_error},
    {EventType::srq_limit_reached, EventCode::srq_limit_reached},
    {EventType::last_request_reached, EventCode::last_request_reached},
});

constexpr std::uint64_t bit_of(EventCode code) { return std::uint64_t{1} << raw(code); }

/// Empty if the family has no such event, or its subject is gone.
std::optional<mlx5::EventEntry> entry_for(const AsyncEvent& event, const Routes& routes) {
    constexpr std::uint8_t port_down = 1, port_active = 4, cq_overrun = 1;
    const auto* row = std::ranges::find(event_codes, event.type, &std::pair<EventType, EventCode>::first);
    if (row == event_codes.end()) return std::nullopt;
    mlx5::EventEntry entry{.code = row->second};
    if (entry.code == EventCode::port_change) {
        entry.subtype = event.type == EventType::port_active ? port_active : port_down;
        entry.data[2] = event.subject << 28;
    } else if (entry.code == EventCode::cq_error) {
        entry.data[0] = event.subject;
        entry.data[2] = cq_overrun;
    } else if (entry.code == EventCode::srq_error || entry.code == EventCode::srq_limit_reached) {
        entry.data[6] = event.subject;
    } else {
        const auto queue = routes.queues.find(QpHandle{event.subject});
        if (queue == routes.queues.end()) return std::nullopt;
        entry.data[5] = std::uint32_t{raw(queue->second.kind)} << 24;
        entry.data[6] = raw(queue->second.number);
    }
    return entry;
}

} // namespace

class EventQueues::Queue final : public adapter::RingWriter::Listener {
public:
    Queue(EventQueues& owner, std::uint32_t number, EqSpec eq)
        : number(number), serial(++owner.serials_), spec(std::move(eq)),
          ring(adapter::RingLayout(spec.ring, spec.pages, mlx5::number_mask + 1)), writer(owner.dma, ring, *this, 0),
          owner_(owner) {}

    InterruptCause cause() const {
        if (spec.events == 0) return InterruptCause::completion;
        return (spec.events & bit_of(EventCode::command)) != 0 ? InterruptCause::command : InterruptCause::async_event;
    }

    void ring_moved() override {
        if (!armed || writer.written() == writer.consumed()) return;
        armed = false;
        told_end_ = writer.written();
        owner_.asking_ = this;
        owner_.interrupt_requests->interrupt(cause());
        owner_.asking_ = nullptr;
    }

    void ring_failed(std::string_view rule, const std::string& detail) override {
        owner_.diagnose({rule, fmt::format("EQ {}", number), detail, "its further entries are dropped"});
    }

    /// Its event is the next entry.
    void note_command(std::string_view name) {
        while (!commands_.empty() &&
               (commands_.front().first < writer.consumed() || commands_.size() > spec.ring.slots))
            commands_.pop_front();
        commands_.emplace_back(writer.next_index(), name);
    }

    std::optional<adapter::Omission> omission(const adapter::Peek& peek) const {
        using enum adapter::Omission::Kind;
        const adapter::Untaken entries = writer.unconsumed(peek);
        if (entries.count == 0) return std::nullopt;
        const auto of_kind = [&](adapter::Omission::Kind kind, std::string detail) {
            return adapter::Omission{kind, &owner_, fmt::format("EQ {}", number), std::move(detail), entries.taken};
        };
        const auto held = [&](std::string_view why) {
            return of_kind(interrupt,
                           fmt::format("the interrupt for its {} entries is held back{}", entries.count, why));
        };
        if (const auto mask = owner_.msix->mask_holding(pcie::Vector{spec.vector})) return held(" by " + *mask);
        for (const auto& [index, name] : commands_) {
            if (index < entries.taken || index >= told_end_) continue;
            return of_kind(answer, fmt::format("{} has ended, and its event has not been consumed", name));
        }
        if (writer.written() > told_end_) return held(", because it is not armed");
        return of_kind(events, fmt::format("{} entries have not been consumed", entries.count));
    }

    const std::uint32_t number;
    const std::uint64_t serial;
    const EqSpec spec;
    const adapter::RingCodec ring;
    adapter::RingWriter writer;
    bool armed = false;

private:
    EventQueues& owner_;
    std::uint64_t told_end_ = 0;                                 ///< the entries before it have had an interrupt
    std::deque<std::pair<std::uint64_t, std::string>> commands_; ///< the latest, by the indices of their events
};

EventQueues::EventQueues(const sc_core::sc_module_name& name, Routes& routes, const Pace& events,
                         const Pace& notifications)
    : Module(name), doorbells("doorbells", [this](Payload& payload, Time at) { arrivals_.push(at, &payload); }),
      routes_(routes), events_("async_ring", events), notifications_("notification_ring", notifications),
      releases_(StageOrder{2}, [this](const Release& due) {
          if (Queue* to = queue(due.eq); to != nullptr && to->serial == due.serial) to->writer.flush(due.end);
      }) {}

EventQueues::~EventQueues() { queues_.clear(); } // before the port that they use

std::uint32_t EventQueues::create(EqSpec spec) {
    for (const auto& [number, other] : queues_) {
        device::require((other->spec.events & spec.events) == 0, "command-field",
                        "EQ {} already takes the events {:#x}", number, other->spec.events & spec.events);
    }
    std::uint32_t number = 1;
    while (queues_.contains(number)) ++number;
    if (number > most_eqs) device::refuse(Error::no_resources, "resource-limit", "there can be {} EQs", most_eqs);
    queues_.emplace(number, std::make_unique<Queue>(*this, number, std::move(spec)));
    return number;
}

void EventQueues::destroy(std::uint32_t eq) { queues_.erase(eq); }

EventQueues::Queue* EventQueues::queue(std::uint32_t eq) const {
    const auto found = queues_.find(eq);
    return found != queues_.end() ? found->second.get() : nullptr;
}

const EqSpec* EventQueues::find(std::uint32_t eq) const { return queue(eq) != nullptr ? &queue(eq)->spec : nullptr; }

std::vector<std::uint32_t> EventQueues::numbers() const {
    std::vector<std::uint32_t> all;
    all.reserve(queues_.size());
    for (const auto& [number, eq] : queues_) all.push_back(number);
    return all;
}

EventQueues::Queue* EventQueues::taker_of(EventCode code) const {
    for (const auto& [number, eq] : queues_) {
        if ((eq->spec.events & bit_of(code)) != 0) return eq.get();
    }
    return nullptr;
}

void EventQueues::command_done(std::uint32_t slot, std::string_view name) {
    log("{} in slot {} is done", name, slot);
    Queue* to = taker_of(EventCode::command);
    if (to != nullptr) to->note_command(name);
    post(to, {.code = EventCode::command, .data = {1U << slot}});
}

void EventQueues::raise(const AsyncEvent& event) {
    if (event.type == EventType::device_fatal) return health->fail();
    log("{} for {}", name_of(event.type), event.subject);
    if (const auto entry = entry_for(event, routes_)) post(taker_of(entry->code), *entry);
}

void EventQueues::notify(CqHandle cq) {
    const auto route = routes_.cqs.find(cq);
    if (route == routes_.cqs.end()) return;
    log("CQ {}", raw(cq));
    mlx5::EventEntry entry{.code = EventCode::completion};
    entry.data[6] = raw(cq);
    post(queue(route->second.eq), entry);
}

void EventQueues::post(Queue* to, const mlx5::EventEntry& entry) {
    if (to == nullptr || !health->running()) return;
    const std::uint8_t owner = mlx5::owner_bit(to->writer.next_index(), to->spec.ring.slots);
    const Bytes slot = to->writer.append();
    store(slot.data(), entry);
    slot.back() = owner;
    Pipeline& pipeline = (entry.code == EventCode::completion ? notifications_ : events_).pipeline;
    const Time due = pipeline.pass(now());
    ++entries_;
    entry_.pulse(1, due);
    eq_.set(to->number, due);
    code_.set(raw(entry.code), due);
    pipeline.timed() ? releases_.push(due, {to->number, to->serial, to->writer.next_index()}) : to->writer.flush();
}

void EventQueues::drain() {
    for (const auto& [number, eq] : queues_) eq->writer.flush();
}

void EventQueues::interrupt(InterruptCause cause) {
    if (asking_ != nullptr) return msix->raise(pcie::Vector{asking_->spec.vector});
    // One that a fault has delayed or made up.
    for (const auto& [number, eq] : queues_) {
        if (eq->cause() == cause) msix->raise(pcie::Vector{eq->spec.vector});
    }
}

std::vector<adapter::Omission> EventQueues::omissions(const adapter::Peek& peek) const {
    std::vector<adapter::Omission> all;
    for (const auto& [number, eq] : queues_) {
        if (auto omission = eq->omission(peek)) all.push_back(std::move(*omission));
    }
    return all;
}

// The kernel rings its CQs through the page of its EQs, which no program is given.
bool EventQueues::is_programs(CqHandle cq) const {
    const auto route = routes_.cqs.find(cq);
    const EqSpec* eq = route != routes_.cqs.end() ? find(route->second.eq) : nullptr;
    return eq == nullptr || eq->uar != route->second.uar;
}

void EventQueues::ring(Payload& payload) {
    const std::uint64_t page = payload.get_address() / page_size;
    const std::uint64_t offset = payload.get_address() % page_size;
    try {
        device::require(payload.get_data_length() == sizeof(mlx5::Big32), "doorbell-format",
                        "an EQ's doorbell is 4 bytes long, not {}", payload.get_data_length());
        const std::uint32_t word = load<mlx5::Big32>(payload.get_data_ptr());
        Queue* eq = queue(word >> 24);
        if (eq == nullptr) device::refuse(Error::invalid, "doorbell-unknown-queue", "there is no EQ {}", word >> 24);
        device::require(eq->spec.uar == page, "doorbell-wrong-context", "EQ {} is rung through UAR {}", eq->number,
                        eq->spec.uar);
        eq->writer.consume(adapter::Doorbell::Index::absolute, word & mlx5::number_mask);
        eq->armed = eq->armed || offset == mlx5::uar::eq_arm;
        eq->ring_moved();
    } catch (const device::Refusal& refusal) {
        diagnose(
            {refusal.rule, fmt::format("doorbell page {}, offset {:#x}", page, offset), refusal.what(), "ignored"});
    }
    doorbells.finish(payload, now());
}

} // namespace rnicsim::interfaces::hca
