#include <rnicsim/exec/cm/mad_port.hpp>

namespace rnicsim::exec {
namespace {

/// Bounds what a peer's flood of requests can pile up.
constexpr std::size_t longest_outbox = 65536;
/// A closing port stays this long after its last datagram, for that to cross the fabric and be answered.
constexpr Duration closing_quiet = 90us;
constexpr Duration closing_patience = 10ms;

} // namespace

MadPort::MadPort(VerbsDevice& device, std::function<void(const Mad&)> on_receipt)
    : device_(device), on_receipt_(std::move(on_receipt)), other_handler_(device.driver.on_notification) {
    device.driver.on_notification = [this](CqHandle cq) {
        if (cq != cq_) return other_handler_(cq);
        armed_ = false;
        wake();
    };
}

MadPort::~MadPort() { device_.driver.on_notification = other_handler_; }

void MadPort::open() {
    if (state_ != State::closed) return;
    state_ = State::opening;
    if (!sleeper_) sleeper_.emplace();
    device_.host.cpu.spawn("mad", [this] { run(); });
}

void MadPort::await_open() {
    if (state_ == State::open) return;
    open();
    device_.driver.machine().spin_until([this] { return state_ != State::opening; });
    if (state_ != State::open) std::rethrow_exception(failure_);
}

void MadPort::close() {
    if (state_ == State::closed) return;
    closes_by_ = now() + closing_patience;
    wake();
    device_.driver.machine().spin_until([this] { return state_ == State::closed; });
}

void MadPort::send(const Mad& mad) {
    if (state_ == State::closed || outbox_.size() >= longest_outbox) return;
    outbox_.push_back(mad);
    wake();
}

void MadPort::wake() {
    woken_ = true;
    if (asleep_ && sleeper_) sleeper_->wake_at(now());
}

void MadPort::set_state(State state) {
    state_ = state;
    device_.driver.machine().wake();
}

void MadPort::run() {
    try {
        GsiQueues queues(device_.driver);
        cq_ = queues.cq();
        set_state(State::open);
        serve(queues);
    } catch (const driver::DriverError&) {
        failure_ = std::current_exception();
    }
    cq_.reset();
    set_state(State::closed);
}

void MadPort::serve(GsiQueues& queues) {
    host::Cpu& cpu = device_.host.cpu;
    while (cpu.time() < closes_by_ && sleeper_) {
        woken_ = false;
        if (work_on(queues)) continue;
        // What completes just before the arming is found by the next poll.
        if (!std::exchange(armed_, true)) {
            queues.arm();
            continue;
        }
        queues.release_addresses();
        cpu.synchronize();
        if (woken_) continue;
        const bool may_close = closes_by_ != never && !queues.is_sending();
        asleep_ = true;
        const Time woken_at = sleeper_->sleep_until(may_close ? cpu.time() + closing_quiet : closes_by_);
        asleep_ = false;
        if (may_close && !woken_) return;
        cpu.sleep_until(woken_at);
    }
}

bool MadPort::work_on(GsiQueues& queues) {
    if (const std::optional<Mad> mad = queues.poll()) {
        device_.host.cpu.synchronize();
        on_receipt_(*mad);
        return true;
    }
    if (outbox_.empty()) return false;
    if (!queues.can_send()) queues.release_addresses();
    if (!queues.can_send()) return false;
    const auto [route, bytes] = outbox_.front();
    outbox_.pop_front();
    if (const std::optional<MacAddress> mac = resolve_neighbour(device_.nodes, route.destination)) {
        queues.send({.destination = route.destination,
                     .flow_label = route.flow_label,
                     .destination_mac = *mac,
                     .source_gid_index = is_ipv4(route.source) ? Node::ipv4_index : Node::link_local_index,
                     .traffic_class = route.traffic_class},
                    bytes);
    }
    return true;
}

} // namespace rnicsim::exec
