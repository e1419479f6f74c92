#pragma once

#include <rnicsim/exec/cm/gsi_queues.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// The kernel thread that sends and receives one host's management datagrams. Until the port is opened there is no
/// such thread and no QP 1, so a host that makes no connection spends nothing on them.
class MadPort {
public:
    /// Puts itself before the driver's handler of CQ notifications.
    MadPort(VerbsDevice& device, std::function<void(const Mad&)> on_receipt);
    MadPort(const MadPort&) = delete;
    MadPort& operator=(const MadPort&) = delete;
    ~MadPort();

    /// Returns at once.
    void open();
    /// Opens it, and waits for that. Throws the DriverError that kept it closed.
    void await_open();
    /// Waits until the last datagrams have left, and frees QP 1.
    void close();

    /// Queues the datagram. As on a wire, it is lost without a word if it cannot be sent.
    void send(const Mad& mad);

private:
    enum class State : std::uint8_t { closed, opening, open };

    void run();
    void serve(GsiQueues& queues);
    /// False if it has found nothing to do.
    bool work_on(GsiQueues& queues);
    void wake();
    void set_state(State state);

    VerbsDevice& device_;
    std::function<void(const Mad&)> on_receipt_;
    std::function<void(CqHandle)> other_handler_;
    State state_ = State::closed;
    std::exception_ptr failure_;
    std::optional<CqHandle> cq_;
    std::deque<Mad> outbox_;
    std::optional<Sleeper> sleeper_;
    bool asleep_ = false;
    bool woken_ = false;
    bool armed_ = false;
    Time closes_by_ = never;
};

} // namespace rnicsim::exec
