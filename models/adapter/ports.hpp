/// The interfaces behind the ports of the adapter's blocks.
#pragma once

#include <rnicsim/abi/registers.hpp>
#include <rnicsim/adapter/queue_formats.hpp>
#include <rnicsim/roce/control.hpp>

#include <functional>
#include <systemc>

namespace rnicsim::device {
class Firmware;
}

namespace rnicsim::adapter {

struct QueueId {
    Doorbell::Kind kind{}; ///< send, receive or shared_receive
    std::uint32_t handle = 0;

    static QueueId sends_of(QpHandle qp) { return {Doorbell::Kind::send, raw(qp)}; }
    static QueueId receives_of(QpHandle qp) { return {Doorbell::Kind::receive, raw(qp)}; }
    static QueueId of(SrqHandle srq) { return {Doorbell::Kind::shared_receive, raw(srq)}; }
    /// Where the QP takes its receive requests from.
    static QueueId feeding(const QpInfo& qp) { return qp.srq == no_srq ? receives_of(qp.handle) : of(qp.srq); }

    bool operator<(const QueueId& other) const { return std::pair(kind, handle) < std::pair(other.kind, other.handle); }
};

class DoorbellPagesIf : public virtual sc_core::sc_interface {
public:
    virtual void assign_pages(ContextHandle context, std::uint32_t first_page, std::uint32_t count) = 0;
    virtual void release_pages(ContextHandle context) = 0;
};

/// An engine behind the doorbells.
class DoorbellIf : public virtual sc_core::sc_interface {
public:
    /// The context that owns the queue which the doorbell names; empty if there is no such queue.
    virtual std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const = 0;
    /// Only for a queue that has an owner.
    virtual void ring(const Doorbell& doorbell) = 0;
};

/// Each call does nothing to a queue that is not open.
class WorkQueuesIf : public virtual sc_core::sc_interface {
public:
    /// `number` is the QP's, or the SRQ's handle.
    virtual void open(QueueId id, std::uint32_t number, ContextHandle context,
                      std::unique_ptr<WorkQueueCodec> codec) = 0;
    virtual void reset(QueueId id) = 0;
    virtual void close(QueueId id) = 0;
    /// Frees the oldest descriptor's slots. With `publish`, tells software, ahead of any later write.
    virtual void retire(QueueId id, bool publish) = 0;
    /// The QP has failed, so no packet will make a queue without doorbells look for requests, which must still be
    /// flushed.
    virtual void watch_for_flush(QueueId id) = 0;
};

/// For a packet that needs a receive request. One search runs at a time.
class ReceiveSearchIf : public virtual sc_core::sc_interface {
public:
    /// Looks for receive requests that the backend has not been given yet. If there may be some, returns true and
    /// calls `done`, if there is one, when one has been handed over or there turns out to be none.
    virtual bool find_receives(QueueId id, std::function<void()> done) = 0;
    /// Those that software has announced, and that the backend has not been given.
    virtual std::uint64_t unfetched_receives(QueueId id) const = 0;
    /// If the queue has no doorbell, returns true and calls `done` when its producer index has been read afresh.
    virtual bool recount_receives(QueueId id, std::function<void()> done) = 0;
    /// Whether more may still come of an earlier find_receives().
    virtual bool is_fetching(QueueId id) const { return unfetched_receives(id) != 0; }
};

class CacheIf : public virtual sc_core::sc_interface {
public:
    /// Whether the entry is on chip. If not, call fill() next.
    virtual bool holds(std::uint64_t key) = 0;
    /// Fetches the entry that just missed. Fills finish in order.
    virtual void fill(std::function<void()> done) = 0;
};

/// Keeps send requests from their issue to their completion. As a cache, its key is a QP's number, and stands for the
/// oldest of that QP's requests that has not been asked for yet.
class WqeCacheIf : public CacheIf {
public:
    virtual void issue(QpNumber qp) = 0;
    /// The QP's oldest request has completed.
    virtual void retire(QpNumber qp) = 0;
    virtual void reset(QpNumber qp) = 0;
};

class RequestIf : public roce::WorkSink, public virtual sc_core::sc_interface {};

class BackendControlIf : public virtual sc_core::sc_interface {
public:
    virtual roce::Control& control() = 0;
    virtual void set_mac(const MacAddress& mac) = 0;
    /// The firmware is about to call control(): deliver any result that is being held back, and look for work after.
    virtual void prepare_for_control() = 0;
};

class ResultIf : public roce::ResultSink, public virtual sc_core::sc_interface {
public:
    /// Completes a signalled request with its data inside the entry; or does nothing, and says so.
    virtual bool complete_with_payload(const Completion& completion, std::uint32_t slot, ConstBytes payload) = 0;
    /// As CompletionQueuesIf::solicit().
    virtual void solicit(CqHandle /*cq*/) {}
};

/// resize(), complete() and payload_room() are only for a CQ that is open.
class CompletionQueuesIf : public virtual sc_core::sc_interface {
public:
    virtual void open(CqHandle cq, ContextHandle context, std::unique_ptr<CompletionCodec> codec) = 0;
    /// May throw a device::Refusal.
    virtual void resize(CqHandle cq, std::unique_ptr<CompletionCodec> codec) = 0;
    virtual void close(CqHandle cq) = 0;
    /// Hears of every request, signalled or not. What `record` refers to lasts only for the call.
    virtual void complete(CqHandle cq, const CompletionRecord& record) = 0;
    /// Its newest entry turns out to be solicited. Only a real device tells that apart from the completion.
    virtual void solicit(CqHandle /*cq*/) {}
    /// As CompletionCodec::payload_room().
    virtual std::size_t payload_room(CqHandle /*cq*/, const QpInfo& /*qp*/, bool /*receive*/) const { return 0; }
    /// One of the CQ's QPs is being reset or destroyed, and software will then remove its entries: write out now any
    /// that are held back.
    virtual void drain(CqHandle /*cq*/) {}
    /// From now on the armed CQ notifies after `count` entries, or `time` after the first. With no time, the block's
    /// own setting holds.
    virtual void moderate(CqHandle /*cq*/, std::uint32_t /*count*/, Duration /*time*/) {}
};

class NotificationIf : public virtual sc_core::sc_interface {
public:
    /// An armed CQ has a new entry, whose write has been handed to the DMA engine.
    virtual void notify(CqHandle cq) = 0;
};

class AsyncEventIf : public virtual sc_core::sc_interface {
public:
    virtual void raise(const AsyncEvent& event) = 0;
};

class EventRingIf : public virtual sc_core::sc_interface {
public:
    virtual void open(std::unique_ptr<EventCodec> ring) = 0;
    virtual void close() = 0;
    /// An object is being destroyed: write out now any entries that are held back.
    virtual void drain() {}
};

class InterruptIf : public virtual sc_core::sc_interface {
public:
    virtual void interrupt(InterruptCause cause) = 0;
};

/// Hears what has become unusable, and fails the QPs that depend on it.
class FailureIf : public virtual sc_core::sc_interface {
public:
    virtual void work_queue_failed(QueueId id) = 0;
    /// Not from within CompletionQueuesIf::complete().
    virtual void cq_failed(CqHandle cq) = 0;
    virtual void device_failed() = 0;
};

class QpLookupIf : public virtual sc_core::sc_interface {
public:
    /// Null if the QP is gone.
    virtual const QpInfo* find(QpHandle qp) const = 0;
    /// The same. An XRC receive QP takes on the SRQ that the completion names, and its CQ.
    virtual const QpInfo* qp_of(const Completion& completion) = 0;
};

class HardwareIf : public device::Hardware, public virtual sc_core::sc_interface {};

/// The neutral firmware, for a control plane.
class FirmwareIf : public virtual sc_core::sc_interface {
public:
    /// Comes first for each command. One that gets an error fails without being looked at.
    virtual Error accept_command() = 0;
    /// Comes before each change to tables().
    virtual void quiesce() = 0;
    virtual device::Firmware& tables() = 0;
    virtual void set_mac(const MacAddress& mac) = 0;
};

} // namespace rnicsim::adapter
