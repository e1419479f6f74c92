#include <rnicsim/net/ethernet_port.hpp>

namespace rnicsim::net {
namespace {

/// Locally administered. A flow control frame goes no further than the link, so nobody looks at its source.
constexpr MacAddress pause_source{0x02, 0xff, 0x00, 0x00, 0x00, 0x01};

} // namespace

EthernetPort::EthernetPort(const sc_core::sc_module_name& name, const Line& line)
    : Module(name), wire_out("wire_out", [](Payload& payload, Time) { payload.release(); }),
      wire_in("wire_in", [this](Payload& payload, Time at, Timing timing) { receive(payload, at, timing); }),
      line_(line) {
    wire_out.fusable = wire_in.fusable = true;
}

void EthernetPort::transmit(Frame frame, unsigned priority, Timing timing) {
    const bool in_reach = std::max(frame.ready, wire_.free_at()) <= now() + line_.lookahead;
    if (in_reach && (waiting_ | paused_) == 0 && !committing_) return commit(std::move(frame), priority, timing);
    queues_[priority].bytes += frame.buffer.bytes().size();
    queued_time_ += time_on_wire_(wire_bytes(frame.buffer.bytes(), line_.framing));
    const Time start = std::max({frame.ready, wire_.free_at(), now()});
    queues_[priority].frames.push(std::move(frame));
    waiting_ |= 1U << priority;
    if ((paused_ >> priority & 1) == 0) wire_free_.wake_at(start);
}

Time EthernetPort::drained_at() const { return std::max(wire_.free_at(), now()) + queued_time_; }

bool EthernetPort::may_send_pause(Duration within) const {
    // InfiniBand's framing charges for as little as a third of a short frame.
    const std::uint64_t density = line_.framing == Framing::infiniband ? 3 : 1;
    return (holding_ | announced_) != 0 || may_fill_up(density * bytes_in_flight(line_.rate, line_.lookahead + within));
}

void EthernetPort::commit_waiting(Timing timing) {
    const Time reach = now() + line_.lookahead;
    for (unsigned candidates = waiting_ & ~paused_; candidates != 0;) {
        const unsigned priority = std::bit_width(candidates) - 1;
        Fifo<Frame>& queue = queues_[priority].frames;
        const Time start = std::max(queue.front().ready, wire_.free_at());
        if (start > reach) {
            wire_free_.wake_at(start);
            candidates &= ~(1U << priority);
            continue;
        }
        Frame frame = queue.pop();
        if (queue.empty()) waiting_ &= ~(1U << priority);
        queues_[priority].bytes -= frame.buffer.bytes().size();
        queued_time_ -= time_on_wire_(wire_bytes(frame.buffer.bytes(), line_.framing));
        commit(std::move(frame), priority, timing);
        candidates = waiting_ & ~paused_;
    }
}

void EthernetPort::commit(Frame frame, unsigned priority, Timing timing) {
    const std::size_t size = frame.buffer.bytes().size();
    const Duration length = time_on_wire_(wire_bytes(frame.buffer.bytes(), line_.framing));
    const Time end = wire_.occupy(std::max(frame.ready, now()), length);
    ++tx_frames_;
    tx_bytes_ += size;
    // The subclass may bring the next frame from within the call, and that one must not overtake this one.
    committing_ = true;
    frame_committed(frame, priority, end);
    put_on_wire(std::move(frame.buffer), end - length, end, timing);
    committing_ = false;
}

void EthernetPort::put_on_wire(Buffer frame, Time start, Time end, Timing timing) {
    if (tx_frame_.attached()) tx_frame_.pulse(frame_kind_of(frame.bytes()), start, end - start);
    if (logging()) log("sends until {:.3f} us: {}", to_microseconds(end), describe_frame(frame.bytes()));
    wire_out.relay(make_frame(std::move(frame)), end, timing);
}

void EthernetPort::hold_peer(unsigned priority, bool hold) {
    const unsigned holding = hold ? holding_ | 1U << priority : holding_ & ~(1U << priority);
    if (holding == holding_) return;
    holding_ = holding;
    holding_probe_.set(holding_);
    pause_due_.wake_now();
}

void EthernetPort::send_pause() {
    Pause pause{.enabled = static_cast<std::uint8_t>(holding_ | std::exchange(announced_, holding_))};
    if (pause.enabled == 0) return;
    for (unsigned i = 0; i < priorities; ++i) pause.quanta[i] = (holding_ >> i & 1) != 0 ? Pause::longest : 0;
    Buffer frame = build_pause(pause, pause_source);
    const Duration length = line_.rate.time_for(wire_bytes(frame.bytes(), line_.framing));
    const Time end = wire_.occupy(now(), length);
    ++tx_pauses_;
    // Renewed half-way, so that the peer never starts again by itself.
    if (holding_ != 0) pause_due_.wake_at(now() + line_.rate.time_for(Pause::longest * Pause::bytes_per_quantum / 2));
    put_on_wire(std::move(frame), end - length, end, settings().timing);
}

void EthernetPort::receive(Payload& payload, Time at, Timing timing) {
    if (is_link_signal(payload)) {
        link_changes_.push(at, payload.get_address() != 0);
        return wire_in.respond(payload, at, tlm::TLM_OK_RESPONSE);
    }
    if (refuse_unless_frame(payload)) return wire_in.respond(payload, at);
    const ConstBytes frame = data_of(payload);
    if (rx_frame_.attached()) rx_frame_.pulse(frame_kind_of(frame), at);
    if (const auto pause = parse_pause(frame)) {
        ++rx_pauses_;
        pauses_.push(at, *pause);
    } else {
        ++rx_frames_;
        rx_bytes_ += frame.size();
        frame_received(keep_data(payload), at, timing);
    }
    wire_in.relay_response(payload, at);
}

void EthernetPort::obey(const Pause& pause) {
    for (unsigned i = 0; i < priorities; ++i) {
        if ((pause.enabled >> i & 1) == 0) continue;
        paused_until_[i] = now() + line_.rate.time_for(std::uint64_t{pause.quanta[i]} * Pause::bytes_per_quantum);
    }
    expire_pauses();
}

void EthernetPort::expire_pauses() {
    pause_ends_.cancel();
    paused_ = 0;
    for (unsigned i = 0; i < priorities; ++i) {
        if (paused_until_[i] <= now()) continue;
        paused_ |= 1U << i;
        pause_ends_.wake_at(paused_until_[i]);
    }
    paused_probe_.set(paused_);
    if ((waiting_ & ~paused_) != 0) wire_free_.wake_now();
}

void EthernetPort::change_link(bool up) {
    if (up == link_up_) return;
    link_up_ = up;
    link_down_probe_.set(up ? 0 : 1);
    log("link {}", up ? "up" : "down");
    paused_until_ = {};
    expire_pauses();
    if (up && holding_ != 0) pause_due_.wake_now();
    link_changed();
}

} // namespace rnicsim::net
