#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::verbs {

/// The model's own transport fetches a receive request when a packet needs one. The real device needs it beforehand,
/// and some interfaces ring no doorbell for it. So a sweep fetches all that software has posted.
class ReceiveSweep {
public:
    using Ticket = std::uint64_t;

    std::function<std::vector<adapter::QueueId>()> list_queues;
    std::function<void()> on_finished;

    explicit ReceiveSweep(sc_core::sc_port<adapter::ReceiveSearchIf>& search) : search_(search) {}

    /// Asks for a sweep that begins no earlier than now.
    Ticket request();
    bool has_finished(Ticket ticket) const { return ticket <= finished_; }

private:
    void step();

    sc_core::sc_port<adapter::ReceiveSearchIf>& search_;
    std::vector<adapter::QueueId> fetching_;
    Time give_up_at_{};
    Ticket wanted_ = 0;
    Ticket begun_ = 0;
    Ticket finished_ = 0;
    Timer stepper_{[this] { step(); }};
};

} // namespace rnicsim::verbs
