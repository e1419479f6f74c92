#pragma once

#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim {

/// Stands between an InitiatorSocket and a target of which nothing is known but the base protocol, so that it may
/// reorder, wait, or refuse what it does not know.
/// - Nothing starts until every earlier write, and every earlier access to the same bytes, has been answered.
/// - Ignore commands end here: a fence when all before it has been answered, and a timed read after as long as the last
///   real one took.
/// - In `lt` a thread of its own makes the blocking calls, so that a target which waits holds up no stage.
/// The first two are only for a socket with an Ordering.
class ForeignTarget {
public:
    explicit ForeignTarget(InitiatorSocket& socket);

    /// If not, the caller is a thread that may as well wait itself.
    bool takes_blocking_calls() const {
        return socket_.ordering != Ordering::none || scheduler_.in_stage() || !waiting_.empty();
    }
    void send(Payload& payload, Time at);

private:
    struct Request {
        Payload* payload = nullptr;
        Time at{};
    };
    struct Access {
        const Payload* payload; ///< null once it has been answered
        std::uint64_t first;
        std::uint64_t end;
        bool is_write;
        Time started;
        Time answered = never;
    };

    void start_what_may();
    /// `never` if that depends on an answer which is still to come.
    Time may_start_at(const Payload& payload) const;
    void make_blocking_calls();
    void start(const Request& request);
    void take_response(Payload& payload, Time at);

    InitiatorSocket& socket_;
    Scheduler& scheduler_;
    const bool blocking_;
    DeadlockWatch& deadlock_watch_;
    InitiatorSocket::ResponseHandler deliver_;
    Fifo<Request> waiting_;
    std::vector<Access> accesses_;
    Time last_answer_{};
    Duration read_time_{};
    bool starting_ = false;
    Timer starter_{StageOrder::socket, [this] { start_what_may(); }};
    sc_core::sc_process_handle caller_;
    sc_core::sc_event call_wanted_;
};

} // namespace rnicsim
