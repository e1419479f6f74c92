#pragma once

#include <rnicsim/roce/transport.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::adapter {

/// Hears what happens to send requests on their way through the adapters. It changes no timing. Each QP's requests
/// pass each point in order.
class RequestObserver {
public:
    /// Null unless somebody is listening.
    static inline RequestObserver* current = nullptr;

    virtual ~RequestObserver() = default;

    /// Software began at `start` to post `count` requests with one doorbell. Only the reference driver says so.
    virtual void posted(const Module& at, QpHandle qp, std::size_t count, Time start) = 0;
    virtual void doorbell_rung(const Module& at, QpHandle qp) = 0;
    virtual void descriptor_arrived(const Module& at, QpHandle qp) = 0;
    virtual void issued(const Module& at, QpHandle qp, QpNumber number, const SendRequest& request) = 0;
    /// The transport made the packet at `taken`; its payload is on chip now, and it reaches the MAC at `leaves`.
    virtual void packet_sent(const Module& at, const roce::OutgoingPacket& packet, Time taken, Time leaves) = 0;
    /// The packet's last bit came at `arrived`; the transport has just processed it.
    virtual void packet_received(const Module& at, const roce::Packet& packet, Time arrived) = 0;
    /// Its completion, if it has one, has just been posted.
    virtual void completed(const Module& at, QpHandle qp) = 0;
    virtual void queue_reset(const Module& at, QpHandle qp) = 0;

    virtual void write_posted(const Module& at) = 0;
    virtual void write_landed(const Module& at, Time time) = 0;
};

} // namespace rnicsim::adapter
