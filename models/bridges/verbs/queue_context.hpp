#pragma once

#include <rnicsim/verbs/completion_channel.hpp>
#include <rnicsim/verbs/gid_table.hpp>
#include <rnicsim/verbs/memory_regions.hpp>
#include <rnicsim/verbs/receive_sweep.hpp>

namespace rnicsim::verbs {

/// Hears what becomes of a backend's queues.
class QueueListener : public roce::ResultSink {
public:
    enum class DatagramFate : std::uint8_t { sent, received, dropped };

    /// The QP has something to start or to report.
    virtual void attend_to(QpHandle qp, Time at) = 0;
    /// The newest completion of the driver's CQ was solicited.
    virtual void solicit(CqHandle cq) = 0;
    /// Takes the real device's receive completions now.
    virtual void poll_receives() = 0;
    virtual void note(const std::string& text) = 0; ///< for the log
    virtual void count(DatagramFate fate) = 0;
};

/// What the queues of one backend share.
struct QueueContext {
    SharedPort& port;
    GidTable& gids;
    MemoryRegions& regions;
    CompletionChannel& channel;
    ReceiveSweep& sweep;
    QueueListener& listener;
    std::uint16_t mtu = 0; ///< the most that the port is said to carry
    bool device_lost = false;
};

} // namespace rnicsim::verbs
