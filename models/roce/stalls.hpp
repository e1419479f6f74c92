#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/support/stopwatch.hpp>

#include <array>

namespace rnicsim::roce {

/// What can keep a QP from sending although it has work.
enum class Stall : std::uint8_t { pacing, outstanding_reads, receiver_not_ready, ack_timeout };
inline constexpr auto stall_names =
    std::to_array<std::string_view>({"pacing", "outstanding_reads", "receiver_not_ready", "ack_timeout"});

/// For how long the QPs of a port have stalled, by cause. Each cause follows the QP that met it last.
class Stalls {
public:
    const Stopwatch& of(Stall cause) const { return causes_[raw(cause)].watch; }

    void begin(Stall cause, QpHandle qp, Time now) {
        causes_[raw(cause)].watch.set(true, now);
        causes_[raw(cause)].qp = qp;
        any_ = true;
        latest_ = now;
    }
    void end(QpHandle qp, Time now) {
        if (!any_) return;
        any_ = false;
        for (Cause& cause : causes_) {
            if (cause.qp == qp) cause.watch.set(false, now);
            any_ = any_ || cause.watch.running();
        }
        latest_ = now;
    }
    /// The QP has lost its work, at a time that the transport was not told.
    void forget(QpHandle qp) { end(qp, latest_); }

    /// A wait for an ACK is known to have been a stall only when it has run out.
    void note_timeout(Duration length, Time now) {
        Stopwatch& watch = causes_[raw(Stall::ack_timeout)].watch;
        watch.set(true, now - length);
        watch.set(false, now);
    }

private:
    struct Cause {
        Stopwatch watch;
        QpHandle qp{};
    };

    bool any_ = false;
    std::array<Cause, stall_names.size()> causes_;
    Time latest_{};
};

} // namespace rnicsim::roce
