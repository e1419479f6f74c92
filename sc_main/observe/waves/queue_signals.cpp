#include <rnicsim/observe/waves/queue_signals.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/adapter/adapter.hpp>
#include <rnicsim/roce/transport.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <deque>
#include <set>

namespace rnicsim {
inline namespace queue_signals {

using adapter::Doorbell;
using adapter::QueueId;

enum class QueueKind : std::uint8_t { qp, srq, cq };
constexpr auto queue_kind_names = std::to_array<std::string_view>({"qp", "srq", "cq"});

QueueKind kind_of(QueueId id) { return id.kind == Doorbell::Kind::shared_receive ? QueueKind::srq : QueueKind::qp; }

struct SignalRow {
    std::string_view name;
    unsigned bits;
    std::span<const std::string_view> value_names{};
};

// Each scope begins with the queue's number.
constexpr std::array<SignalRow, 13> transport_signals{{{"number", 24},
                                                       {"state", 3, qp_state_names},
                                                       {"unacked_psn", 24},
                                                       {"unsent_psn", 24},
                                                       {"outstanding_reads", 8},
                                                       {"ack_timer", 1},
                                                       {"retries", 4},
                                                       {"rnr_timer", 1},
                                                       {"rnr_retries", 8},
                                                       {"expected_psn", 24},
                                                       {"msn", 24},
                                                       {"receives", 24},
                                                       {"nak_sent", 1}}};
constexpr std::array<SignalRow, 5> qp_ring_signals{{{"number", 24},
                                                    {"receive_producer_index", 32},
                                                    {"receive_consumer_index", 32},
                                                    {"send_producer_index", 32},
                                                    {"send_consumer_index", 32}}};
constexpr std::array<SignalRow, 3> srq_ring_signals{{{"number", 24}, {"producer_index", 32}, {"consumer_index", 32}}};
constexpr std::array<SignalRow, 3> cq_signals{{{"number", 24}, {"producer_index", 32}, {"armed", 1}}};

/// One queue's signals in one block.
class QueueScope {
public:
    QueueScope(Module& block, const std::string& scope, std::span<const SignalRow> rows) : shown_(rows.size()) {
        for (const SignalRow& row : rows)
            probes_.emplace_back(block, names_.emplace_back(fmt::format("{}.{}", scope, row.name)), row.bits,
                                 row.value_names);
    }

    /// Sets the signals from number `first` on.
    void show(std::size_t first, std::initializer_list<std::uint32_t> values) {
        for (const std::uint32_t value : values) {
            if (std::exchange(shown_[first], value) != value) probes_[first].set(value);
            ++first;
        }
    }
    void clear() {
        for (std::size_t row = 0; row < shown_.size(); ++row) show(row, {0});
    }

private:
    std::deque<std::string> names_;
    std::deque<Probe> probes_;
    std::vector<std::uint32_t> shown_;
};

} // namespace queue_signals

struct QueueSignals::Choice {
    QueueKind kind{};
    std::string scope;
    std::optional<std::uint32_t> number{}; ///< without one, any
    bool made = false;
};

class QueueSignals::OfAdapter {
public:
    OfAdapter(adapter::Adapter& adapter, std::shared_ptr<std::vector<Choice>> choices) : choices_(std::move(choices)) {
        for (Choice& choice : *choices_) add_slot(adapter, choice);
        listen(adapter.work_queues());
        listen(adapter.completions());
        keep(adapter.backend().transport_moved.subscribe(std::bind_front(&OfAdapter::show_transport, this)));
    }

private:
    struct Slot {
        Choice& choice;
        std::unique_ptr<QueueScope> ring{};
        std::unique_ptr<QueueScope> transport{}; ///< of a QP
        std::optional<std::uint32_t> handle{};
    };

    void keep(Subscription subscription) { subscriptions_.push_back(std::move(subscription)); }

    void add_slot(adapter::Adapter& adapter, Choice& choice) {
        const bool is_qp = choice.kind == QueueKind::qp;
        Module& block =
            choice.kind == QueueKind::cq ? static_cast<Module&>(adapter.completions()) : adapter.work_queues();
        // Another trace of this adapter may have made it.
        if (std::ranges::count(block.probes(), choice.scope + ".number", &Probe::name) != 0) {
            choice.made = true;
            return;
        }
        const std::span<const SignalRow> rows = choice.kind == QueueKind::cq ? cq_signals : srq_ring_signals;
        slots_.push_back({choice, std::make_unique<QueueScope>(block, choice.scope, is_qp ? qp_ring_signals : rows)});
        if (is_qp)
            slots_.back().transport = std::make_unique<QueueScope>(adapter.backend(), choice.scope, transport_signals);
    }

    void listen(adapter::WorkQueueBlock& block) {
        const auto show_index = [this](std::size_t row, QueueId id, std::uint32_t index) {
            if (Slot* slot = find(kind_of(id), id.handle))
                slot->ring->show(row + (id.kind == Doorbell::Kind::send ? 2 : 0), {index});
        };
        keep(block.queue_reset.subscribe([this, show_index](QueueId id, std::uint32_t number, const auto& /*codec*/) {
            open(kind_of(id), id.handle, number);
            for (const std::size_t row : {1, 2}) show_index(row, id, 0);
        }));
        keep(block.queue_closed.subscribe([this](QueueId id) { close(kind_of(id), id.handle); }));
        keep(block.producer_moved.subscribe(std::bind_front(show_index, 1)));
        keep(block.consumer_moved.subscribe(std::bind_front(show_index, 2)));
    }

    void listen(adapter::CqBlock& block) {
        keep(block.queue_opened.subscribe([this](CqHandle cq) { open(QueueKind::cq, raw(cq), raw(cq)); }));
        keep(block.queue_closed.subscribe([this](CqHandle cq) { close(QueueKind::cq, raw(cq)); }));
        keep(block.queue_moved.subscribe([this](CqHandle cq, std::uint32_t index, bool armed) {
            if (Slot* slot = find(QueueKind::cq, raw(cq))) slot->ring->show(1, {index, armed ? 1U : 0U});
        }));
    }

    Slot* find(QueueKind kind, std::uint32_t handle) {
        const auto has_it = [&](const Slot& slot) { return slot.choice.kind == kind && slot.handle == handle; };
        const auto found = std::ranges::find_if(slots_, has_it);
        return found != slots_.end() ? &*found : nullptr;
    }

    void open(QueueKind kind, std::uint32_t handle, std::uint32_t number) {
        // A queue that is reset stays where it is, or stays out.
        if (!existing_.emplace(kind, handle).second) return;
        for (Slot& slot : slots_) {
            if (slot.handle || slot.choice.kind != kind || slot.choice.number.value_or(number) != number) continue;
            slot.handle = handle;
            slot.choice.made = true;
            slot.ring->show(0, {number});
            if (slot.transport) slot.transport->show(0, {number});
            return;
        }
    }

    void close(QueueKind kind, std::uint32_t handle) {
        existing_.erase({kind, handle});
        Slot* slot = find(kind, handle);
        if (slot == nullptr) return;
        slot->handle.reset();
        slot->ring->clear();
        if (slot->transport) slot->transport->clear();
    }

    void show_transport(const roce::Transport& transport) {
        for (Slot& slot : slots_) {
            if (!slot.transport || !slot.handle) continue;
            const roce::QpProgress qp = transport.progress_of(QpHandle{*slot.handle});
            slot.transport->show(1, {raw(qp.state)});
            // A flush acknowledges nothing, so a failed QP shows where it has stopped.
            if (qp.state != QpState::error) slot.transport->show(2, {qp.unacked_psn.value()});
            slot.transport->show(3,
                                 {qp.unsent_psn.value(), qp.outstanding_reads, qp.ack_timer, qp.retries, qp.rnr_timer,
                                  qp.rnr_retries, qp.expected_psn.value(), qp.msn, qp.receives, qp.nak_sent});
        }
    }

    std::shared_ptr<std::vector<Choice>> choices_;
    std::vector<Slot> slots_;
    std::set<std::pair<QueueKind, std::uint32_t>> existing_;
    std::vector<Subscription> subscriptions_;
};

QueueSignals::Choice QueueSignals::parse_name(const std::string& name) {
    const std::string text = lower_case(trim(name));
    const std::size_t digits = text.find_first_of("0123456789");
    if (digits == std::string::npos) throw InputError(in_quotes(name) + " is not like qp18, srq1 or cq2");
    const std::size_t kind = digits == 0 ? 0 : parse_choice(trim(text.substr(0, digits)), queue_kind_names);
    const std::uint64_t number = parse_integer(text.substr(digits));
    if (number > 0xffffff) throw InputError(in_quotes(name) + " has a number of more than 24 bits");
    return {static_cast<QueueKind>(kind), fmt::format("{}{}", queue_kind_names[kind], number), number};
}

QueueSignals::QueueSignals(const std::vector<std::string>& names, const std::vector<Module*>& traced)
    : choices_(std::make_shared<std::vector<Choice>>()) {
    constexpr std::size_t most_named = 64;
    if (names.size() > most_named) throw InputError(fmt::format("at most {} queues can be named", most_named));
    for (const std::string& name : names) choices_->push_back(parse_name(name));
    if (names.empty()) {
        choices_->push_back({QueueKind::srq, "first_srq"});
        for (const std::string_view place : {"first", "second", "third", "fourth"}) {
            choices_->push_back({QueueKind::qp, fmt::format("{}_qp", place)});
            choices_->push_back({QueueKind::cq, fmt::format("{}_cq", place)});
        }
    }
    std::set<adapter::Adapter*> served;
    for (Module* module : traced) {
        auto* owner = dynamic_cast<adapter::Adapter*>(module->get_parent_object());
        if (owner == nullptr ||
            (module != &owner->backend() && module != &owner->work_queues() && module != &owner->completions()))
            continue;
        if (served.insert(owner).second) owner->keep(std::make_shared<OfAdapter>(*owner, choices_));
    }
    if (served.empty() && !names.empty())
        throw InputError("their signals are in roce, work_queues and completions, and none of these is traced");
}

std::vector<std::string> QueueSignals::never_made() const {
    std::vector<std::string> names;
    for (const Choice& choice : *choices_) {
        if (choice.number && !choice.made) names.push_back(choice.scope);
    }
    return names;
}

} // namespace rnicsim
