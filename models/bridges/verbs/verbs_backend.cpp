#include <rnicsim/verbs/verbs_backend.hpp>

#include <rnicsim/abi/names.hpp>

namespace rnicsim::verbs {
namespace {

constexpr Duration shortest_look_interval = VerbsBackend::longest_look_interval / 64;

} // namespace

VerbsBackend::VerbsBackend(const sc_core::sc_module_name& name, SharedPort& port, std::uint16_t mtu)
    : Backend(name), port_(port), device_(port, mtu, sweep_, *this) {
    sweep_.list_queues = [this] { return device_.receive_queues_with_room(); };
    sweep_.on_finished = [this] { sweep_finished(); };
    const int notifications = device_.channel().descriptor();
    const int events = device_.event_descriptor();
    port.event_loop.watch(
        notifications, [this, notifications] { after_reading(notifications, device_.channel().read_notification()); });
    port.event_loop.watch(events, [this, events] { after_reading(events, device_.read_event(events_)); });
}

VerbsBackend::~VerbsBackend() {
    port_.event_loop.unwatch(device_.channel().descriptor());
    port_.event_loop.unwatch(device_.event_descriptor());
}

void VerbsBackend::use_memory(host::Memory& memory) {
    memory_ = &memory;
    device_.use_memory(memory);
}

bridges::Fence VerbsBackend::fence(Duration doorbell_latency) {
    return [this, doorbell_latency](Time at, std::function<void()> done) {
        sweep_.request(at + doorbell_latency, std::move(done));
    };
}

void VerbsBackend::post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                             std::span<const BusAddress> pages) {
    ++posted_;
    QueuePair& qp = *device_.find_qp(handle);
    log("QP {}: {} posted, id {:#x}, remote key {:#x}", raw(qp.number()), name_of(request.opcode), request.id,
        raw(request.remote_key));
    qp.post_send(request, origin, pages);
}

void VerbsBackend::post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    ++posted_;
    sweep_.note_fetched(adapter::QueueId::receives_of(handle));
    device_.find_qp(handle)->post_receive(request, origin);
}

void VerbsBackend::post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    ++posted_;
    sweep_.note_fetched(adapter::QueueId::of(handle));
    if (device_.srq(handle).post(request, origin)) return;
    diagnose({"backend-refused", fmt::format("SRQ {} slot {}", raw(handle), origin.slot),
              "the real device cannot take this request", "raised SRQ_ERR"});
    events_.push_back({EventType::srq_error, raw(handle)});
    deliverer_.wake_now();
}

void VerbsBackend::complete(const Completion& completion, std::uint32_t slot, bool signalled) {
    ++completed_;
    if (const QueuePair* qp = logging() ? device_.find_qp(completion.qp) : nullptr) {
        log("QP {}: {} {}, id {:#x}, {} bytes", raw(qp->number()), name_of(completion.opcode),
            name_of(completion.status), completion.id, completion.length);
    }
    if (completion.status != Status::success) {
        ++errors_;
    } else {
        const bool outward = completion.opcode < Opcode::read || completion.opcode == Opcode::send_with_invalidate;
        (outward ? bytes_sent_ : bytes_received_) += completion.length;
    }
    results->complete(completion, slot, signalled);
    look_soon();
}

void VerbsBackend::raise(const AsyncEvent& event) {
    ++events_raised_;
    log("event {}", name_of(event.type));
    if (event.type == EventType::device_fatal) port_.real.warn_once("the device has failed or gone away");
    results->raise(event);
}

void VerbsBackend::attend_to(QpHandle qp, Time at) {
    to_advance_.insert(qp);
    deliverer_.wake_at(at);
}

void VerbsBackend::count(DatagramFate fate) {
    log("QP 1: a datagram is {}", fate == DatagramFate::sent       ? "sent"
                                  : fate == DatagramFate::received ? "received"
                                                                   : "dropped");
    ++(fate == DatagramFate::sent       ? datagrams_sent_
       : fate == DatagramFate::received ? datagrams_received_
                                        : datagrams_dropped_);
}

void VerbsBackend::after_reading(int descriptor, bool succeeded) {
    if (!succeeded && (errno == EAGAIN || errno == EINTR)) return;
    if (!succeeded) {
        port_.event_loop.unwatch(descriptor);
        events_.push_back({EventType::device_fatal, 0});
    }
    deliverer_.wake_at(port_.event_loop.arrival());
}

// A QP may be about to go, and the slots that it took from an SRQ must come back first.
void VerbsBackend::prepare_for_control() {
    device_.poll_receives();
    deliver();
    look_soon();
}

void VerbsBackend::deliver() {
    for (const adapter::QueueId queue : device_.channel().take_notified()) device_.take_notification(queue);
    // An event comes after the completions that the real device made before it.
    if (!events_.empty()) {
        device_.poll_sends();
        device_.poll_receives();
    }
    advance_qps();
    for (const AsyncEvent& event : std::exchange(events_, {})) {
        if (device_.is_lost()) break;
        device_.apply(event);
        raise(event);
    }
}

void VerbsBackend::sweep_finished() {
    to_advance_.merge(std::exchange(awaiting_sweep_, {}));
    advance_qps();
}

void VerbsBackend::advance_qps() {
    while (!to_advance_.empty()) {
        const QpHandle handle = to_advance_.extract(to_advance_.begin()).value();
        if (QueuePair* qp = device_.find_qp(handle); qp != nullptr && qp->advance()) awaiting_sweep_.insert(handle);
    }
}

void VerbsBackend::look() {
    device_.poll_receives();
    sweep_.request();
    // Software may be watching memory, and nothing tells when the real device has written to it.
    if (memory_ != nullptr && memory_->on_watched_write) memory_->on_watched_write(now());
    look_interval_ = std::min(2 * look_interval_, longest_look_interval);
    if (device_.has_queues() && !device_.is_lost()) plan_look();
}

void VerbsBackend::look_soon() {
    look_interval_ = shortest_look_interval;
    plan_look();
}

// All hosts look at the same instants, which leaves gaps long enough to be paced by the real clock.
void VerbsBackend::plan_look() { looker_.wake_at(now() + look_interval_ - now() % look_interval_); }

} // namespace rnicsim::verbs
