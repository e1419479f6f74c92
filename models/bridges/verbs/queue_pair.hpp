#pragma once

#include <rnicsim/roce/work.hpp>
#include <rnicsim/verbs/posted_receives.hpp>

#include <deque>

namespace rnicsim::verbs {

/// A send request from its posting until its completion is reported.
struct Send : roce::SendWork {
    /// A peer may answer it at once, so the receives that were posted before it must have reached the real device.
    ReceiveSweep::Ticket sweep = 0;
    std::uint64_t real_id = 0;
    std::optional<Status> result;
    std::vector<Registration> temporary;
    std::shared_ptr<ibv_ah> address_handle;
};

/// A queue pair's state, and the order in which its requests start and are reported. A request that is at fault fails
/// when all before it have completed, as on hardware.
class QueuePair {
public:
    QueuePair(const QueuePair&) = delete;
    QueuePair& operator=(const QueuePair&) = delete;
    virtual ~QueuePair() = default;

    const roce::QpSpec& spec() const { return spec_; }
    virtual QpNumber number() const = 0;
    /// Throws a device::Refusal, but for a move to ERR.
    void modify(std::uint32_t mask, const QpAttributes& attributes);
    virtual QpAttributes query() const { return attributes_; }

    void post_send(const SendRequest& request, roce::Origin origin, std::span<const BusAddress> pages);
    void post_receive(const ReceiveRequest& request, roce::Origin origin);
    std::size_t receive_room() const;
    /// Starts what may start, and reports what has finished. Says whether a request waits for a sweep.
    bool advance();
    /// The real device has put it into ERR.
    void note_error();
    /// The real device has gone, and will complete nothing.
    void abandon();

protected:
    QueuePair(QueueContext& context, const roce::QpSpec& spec, Domain pd);

    virtual void modify_real(std::uint32_t /*mask*/, const QpAttributes& /*attributes*/) {}
    /// Sets the result, unless that is to come. A device::Refusal makes the request fail with `status_if_refused`.
    virtual void start(Send& send, Status& status_if_refused) = 0;
    /// The newest of receives() is ready. Returns an errno.
    virtual int start_receive() { return 0; }
    /// Whether it completes the receives that have started when it enters ERR.
    virtual bool flushes_receives() const { return false; }

    QueueContext& context() const { return context_; }
    Domain pd() const { return pd_; }
    const QpAttributes& attributes() const { return attributes_; }
    PostedReceives& receives() { return receives_; }
    /// Null for one from before a reset.
    Send* started_send(std::uint64_t real_id);
    /// After a send that has failed: ERR for RC, and otherwise SQE.
    void stop_sending();
    /// All of a request's bytes. Throws a device::Refusal.
    std::vector<std::uint8_t> copy_of(const Send& send) const;

private:
    bool may_start(const Send& send) const;
    void mark_failed(Send& send, Status status, std::string_view rule, std::string detail);
    void flush_receives();
    void report_finished();

    QueueContext& context_;
    roce::QpSpec spec_;
    Domain pd_;
    QpAttributes attributes_;
    std::deque<Send> sends_;
    std::size_t started_ = 0; ///< this many at the front of `sends_`
    std::uint64_t last_real_id_ = 0;
    PostedReceives receives_;
};

} // namespace rnicsim::verbs
