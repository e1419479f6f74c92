#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/tlm/module.hpp>

#include <deque>
#include <map>

namespace rnicsim::verbs {

/// The model's own transport fetches a receive request when a packet needs one. The real device needs it beforehand,
/// and some interfaces ring no doorbell for it. So a sweep fetches all that software has posted.
class ReceiveSweep {
public:
    using Ticket = std::uint64_t;
    /// How many more requests each queue can take, if any.
    using Room = std::map<adapter::QueueId, std::size_t>;

    std::function<Room()> list_queues;
    std::function<void()> on_finished;

    explicit ReceiveSweep(sc_core::sc_port<adapter::ReceiveSearchIf>& search) : search_(search) {}

    /// Asks for a sweep that begins no earlier than now.
    Ticket request();
    bool has_finished(Ticket ticket) const { return ticket <= finished_; }
    /// Calls `done` after a sweep that begins no earlier than `at`.
    void request(Time at, std::function<void()> done) { requests_.push(at, std::move(done)); }

    void note_fetched(adapter::QueueId queue);

private:
    void step();

    sc_core::sc_port<adapter::ReceiveSearchIf>& search_;
    Room fetching_;
    Time give_up_at_{};
    Ticket wanted_ = 0;
    Ticket begun_ = 0;
    Ticket finished_ = 0;
    std::deque<std::pair<Ticket, std::function<void()>>> waiting_;
    TimedQueue<std::function<void()>> requests_{
        [this](std::function<void()>& done) { waiting_.emplace_back(request(), std::move(done)); }};
    Timer stepper_{[this] { step(); }};
};

} // namespace rnicsim::verbs
