#include <rnicsim/adapter/transmit_pipeline.hpp>

#include <rnicsim/adapter/receive_pipeline.hpp>

namespace rnicsim::adapter {

TransmitPipeline::TransmitPipeline(Backend& engine, const RoceParameters& parameters, const net::Mac::Parameters& port,
                                   roce::Transport& transport, DmaPort& dma, HostPacer& pacer,
                                   ReceivePipeline& loopback)
    : to_mac("to_mac",
             [this](Payload& payload, Time at) { take_mac_response(static_cast<Transaction&>(payload), at); }),
      engine_(engine), parameters_(parameters), line_rate_(port.rate), framing_(port.wire_framing()),
      transport_(transport), dma_(dma), pacer_(pacer), loopback_(loopback),
      room_(engine.settings().train_bytes != 0 ? Buffer::longest_pooled : roce::max_frame_bytes),
      outlines_(!engine.settings().payload && !engine.settings().icrc), window_(parameters.transmit_window(port.rate)) {
    transport_timer_.is_time_out = true;
}

void TransmitPipeline::transmit() {
    const Time instant = now();
    if (transport_.next_deadline() <= instant) transport_.advance(instant);
    for (;;) {
        window_.collect(instant);
        close_priorities(window_.closed());
        if (!transport_.may_have_packet(false)) break;
        Outgoing& next = outgoing_.push_recycled();
        Buffer room = Buffer::allocate(room_);
        next.packet.frame = room.bytes();
        if (!transport_.next_packet(instant, next.packet, false)) {
            outgoing_.drop_back();
            break;
        }
        next.buffer = fit_buffer(next.packet, std::move(room));
        next.packet.frame = next.buffer.bytes();
        next.gathered = true;
        next.abandoned = false;
        next.taken = instant;
        window_.take(next.packet.priority, next.packet.frame.size());
        if (next.packet.may_overtake) {
            outgoing_.drop_back();
            send(next);
        } else {
            start_gather(first_outgoing_ + outgoing_.size() - 1);
        }
    }
    time_window();
    if (closed_ != 0) transmitter_.wake_at(window_.next_return());
    watch_deadline(transport_.next_deadline());
    engine_.transport_moved(transport_);
}

inline Buffer TransmitPipeline::fit_buffer(const roce::OutgoingPacket& packet, Buffer room) const {
    if (packet.may_overtake) return Buffer::copy_of(packet.frame);
    Bytes frame = packet.frame;
    if (packet.count > 1) [[unlikely]] {
        frame = net::stretch_train(frame, packet.header.payload.size(), packet.count, framing_);
    } else if (outlines_ && frame.size() > 2 * Buffer::longest_headers && !packet.header.telemetry) {
        return Buffer::outline_of(frame.first<Buffer::longest_headers>(), frame.size());
    }
    room.shrink(frame.size());
    return room;
}

inline void TransmitPipeline::watch_deadline(Time deadline) {
    transport_timer_.wake_at(std::max(deadline, now() + Duration{1}));
}

void TransmitPipeline::wake_if_needed() {
    engine_.transport_moved(transport_);
    const Time deadline = transport_.next_deadline();
    if (deadline <= now() || (closed_ != 0 && (closed_ & ~window_.closed()) != 0) || transport_.may_have_packet(false))
        return transmitter_.wake_now();
    watch_deadline(deadline);
}

inline void TransmitPipeline::close_priorities(unsigned bits) {
    if (std::exchange(closed_, bits) != bits) transport_.hold_priorities(bits);
}

[[gnu::always_inline]] inline void TransmitPipeline::take_mac_response(Transaction& frame, Time at) {
    if (frame.done) frame.done(frame);
    const unsigned priority = std::exchange(answered_priority_, 0);
    const std::uint32_t bytes = frame.get_data_length();
    window_.leave_queue(priority, bytes);
    free_window(at, priority, bytes);
    frame.release();
    time_window();
}

void TransmitPipeline::start_gather(std::uint64_t sequence) {
    Outgoing& outgoing = outgoing_.back();
    const auto filled = [this, sequence] {
        if (--outgoing_[sequence - first_outgoing_].misses == 0) read_payload(sequence);
    };
    outgoing.misses = outgoing.reads = 0;
    for (const roce::Extent& extent : outgoing.packet.gather) {
        outgoing.misses += miss_translations(*engine_.translations.operator->(), parameters_.translation_span,
                                             extent.address, extent.length, filled);
    }
    if (outgoing.misses == 0) read_payload(sequence);
}

void TransmitPipeline::read_payload(std::uint64_t sequence) {
    Outgoing& outgoing = outgoing_[sequence - first_outgoing_];
    Bytes rest = outgoing.packet.frame.subspan(outgoing.packet.payload_offset + outgoing.packet.inline_bytes);
    outgoing.reads = static_cast<std::uint32_t>(outgoing.packet.gather.size());
    for (const roce::Extent& extent : outgoing.packet.gather) {
        dma_.read_payload(
            extent.address, outgoing.buffer, rest.first(extent.length),
            [this, sequence](Transaction& read) {
                Outgoing& owner = outgoing_[sequence - first_outgoing_];
                if (!read.is_response_ok() && std::exchange(owner.gathered, false))
                    owner.packet.gather = {{BusAddress{read.get_address()}, read.get_data_length()}};
                owner.abandoned = owner.abandoned || read.abandoned;
                if (--owner.reads == 0) send_ready_packets();
            },
            parameters_.head_start(extent.length, line_rate_));
        rest = rest.subspan(extent.length);
    }
    if (outgoing.reads == 0) send_ready_packets();
}

inline std::size_t TransmitPipeline::ready_burst() const {
    if (outgoing_.empty() || outgoing_[0].misses != 0 || outgoing_[0].reads != 0) return 0;
    if (parameters_.gather_packets == 1) return 1;
    std::size_t count = 0;
    while (count < outgoing_.size()) {
        const Outgoing& next = outgoing_[count];
        if (next.misses != 0 || next.reads != 0) return 0;
        if (++count == parameters_.gather_packets || next.packet.gather.empty() || next.packet.count > 1 ||
            next.packet.header.info().has(roce::trait::last))
            break;
    }
    return count;
}

void TransmitPipeline::send_ready_packets() {
    while (std::size_t count = ready_burst()) {
        for (; count > 0; --count) {
            send(outgoing_.front());
            outgoing_.drop_front();
            ++first_outgoing_;
        }
    }
    // Finishing a packet can start a timer, or complete a request that others wait behind.
    wake_if_needed();
}

Time TransmitPipeline::departure_of(const roce::OutgoingPacket& packet) {
    const roce::OpcodeInfo& info = packet.header.info();
    Time at = transmit_unit_.occupy(now(), std::max(parameters_.packet_time, buffer_time_(packet.frame.size()))) +
              parameters_.transmit_latency - parameters_.pipeline_overlap(packet.frame.size(), line_rate_);
    if (paces_host_ && !packet.gather.empty()) at = pacer_.read(at, packet.header.payload.size());
    const bool answers_atomic = info.kind == roce::PacketKind::atomic_ack;
    if (!packet.gather.empty() || answers_atomic) at += parameters_.gather_latency;
    if (answers_atomic) at += parameters_.atomic_latency;
    if (info.is_response() && info.kind != roce::PacketKind::ack) at += parameters_.response_latency;
    if (parameters_.message_gap + parameters_.read_gap != 0ns) at = keep_gaps(packet, at);
    return last_departure_ = std::max(at, last_departure_);
}

Time TransmitPipeline::keep_gaps(const roce::OutgoingPacket& packet, Time at) {
    const roce::OpcodeInfo& info = packet.header.info();
    const Duration slot = line_rate_.time_for(net::wire_bytes(packet.frame, framing_));
    if (!info.has(roce::trait::payload)) return egress_.occupy(at, slot) - slot;
    const Duration gap = !info.has(roce::trait::last)
                             ? 0ns
                             : parameters_.message_gap + (info.is_response() ? parameters_.read_gap : 0ns);
    if (!parameters_.gap_per_qp) return egress_.occupy(at, slot + gap) - slot - gap;

    if (raw(packet.qp) >= gap_ends_.size()) gap_ends_.resize(raw(packet.qp) + 1);
    Time& gap_end = gap_ends_[raw(packet.qp)];
    // Packets leave in order, so what is left of the gap holds up the others too.
    const Duration rest = std::max(gap_end - std::max(at, egress_.free_at()), Duration{});
    const Time end = egress_.occupy(at, rest + slot);
    gap_end = end + gap;
    return end - slot;
}

void TransmitPipeline::send(Outgoing& outgoing) {
    const roce::OutgoingPacket& packet = outgoing.packet;
    const auto size = static_cast<std::uint32_t>(packet.frame.size());
    if (outgoing.abandoned) abandon(transport_, packet.qp);
    const bool sealed = transport_.finish_packet(now(), outgoing.packet, outgoing.gathered);
    Buffer frame = std::move(outgoing.buffer);
    if (!sealed || !packet.to_wire) window_.give_back(packet.priority, size);
    if (!sealed) return;

    const Time at = departure_of(packet);
    engine_.packet_sent(packet, outgoing.taken, at);
    ++packets_sent_;
    if (probes_.attached()) {
        const QpInfo* qp = engine_.qps->find(packet.qp);
        probes_.show(packet.header, qp != nullptr ? qp->number : QpNumber{}, at);
    }
    if (engine_.logging()) engine_.log("send {}", roce::describe(packet.header));

    if (packet.to_self) {
        window_.take(packet.priority, size);
        const Time back = loopback_path_.occupy(at, line_rate_.time_for(size));
        loopback_.loop_back(frame, back, packet);
    }
    if (!packet.to_wire) return;
    window_.enter_queue(packet.priority, size);
    Transaction& transaction = net::make_frame(std::move(frame));
    // The MAC answers by priority, and a CNP's own is not that of the window which it has taken.
    if (packet.priority != 0)
        transaction.done = [this, priority = packet.priority](Transaction&) { answered_priority_ = priority; };
    to_mac.send(transaction, at);
    time_window();
}

} // namespace rnicsim::adapter
