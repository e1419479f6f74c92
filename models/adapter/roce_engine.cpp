/// The RoCE engine's set-up and its transmit pipeline.
#include <rnicsim/adapter/roce_engine.hpp>

#include <rnicsim/adapter/request_observer.hpp>
#include <rnicsim/net/frame.hpp>

namespace rnicsim::adapter {
namespace {

roce::Transport::Settings transport_settings(const RoceEngine::Parameters& parameters, BitRate line_rate) {
    roce::Transport::Settings settings = parameters.transport;
    settings.line_rate = line_rate;
    settings.icrc = simulation_settings().payload;
    settings.port_mtu = static_cast<std::uint16_t>(parameters.mtu);
    return settings;
}

void declare_dcqcn(ParameterList& list, roce::DcqcnSettings& dcqcn) {
    const Range<Duration> period{100ns, 1s};
    const Range<BitRate> rate{gigabits_per_second(0.001), gigabits_per_second(400)};
    list.enter("dcqcn");
    list.add("gain", dcqcn.gain, {0.0001, 1}, "g: the weight of one period in alpha, the estimate of congestion");
    list.add("initial_alpha", dcqcn.initial_alpha, {0, 1}, "Alpha at a flow's first CNP");
    list.add("alpha_period", dcqcn.alpha_period, period, "Alpha decays once in each period without a CNP");
    list.add("increase_period", dcqcn.increase_period, period, "Time without a CNP that earns a step up");
    list.add_size("increase_bytes", dcqcn.increase_bytes, {KiB, 4 * GiB}, "Bytes without a CNP that earn a step up");
    list.add("fast_recovery_steps", dcqcn.fast_recovery_steps, {0, 64}, "Steps that only halve the gap to the target");
    list.add("additive_increase", dcqcn.additive_increase, rate, "What a later step adds to the target rate");
    list.add("hyper_increase", dcqcn.hyper_increase, rate, "What it adds once both counters are past fast recovery");
    list.add("minimum_rate", dcqcn.minimum_rate, rate, "No cut goes below this");
    list.leave();
}

} // namespace

void RoceEngine::Parameters::declare(ParameterList& list) {
    const Range<Duration> delay{0ns, 100us};
    list.add("transmit_latency", transmit_latency, delay, "From a packet's payload being on chip to the MAC");
    list.add("receive_latency", receive_latency, delay, "From the MAC to the transport's checks");
    list.add("gather_latency", gather_latency, delay, "Further delay of a packet whose data was read from memory");
    list.add("response_latency", response_latency, delay, "Further delay of the answer to a READ or an atomic");
    list.add("message_gap", message_gap, delay, "The wire stays idle this long after a message that has data");
    list.add("packet_time", packet_time, delay, "How long a packet occupies the transmit or the receive pipeline");
    list.add("buffer_rate", buffer_rate, {gigabits_per_second(1), gigabits_per_second(100000)},
             "Copying a packet through the on-chip buffer, each way");
    list.add("atomic_time", atomic_time, delay, "How long an atomic holds up reception, besides reading its operand");
    list.add("atomic_latency", atomic_latency, delay, "Further delay of the answer to an atomic alone");
    list.add("prefetch_time", prefetch_time, {100ns, 1ms},
             "Wire time's worth of packets that is fetched ahead; at least two packets are");
    list.add_size("write_window", write_window, {4 * KiB, 64 * MiB},
                  "Received data that may be on its way to memory before reception stalls");
    list.add_binary_size("translation_span", translation_span, {4 * KiB, GiB},
                         "Memory that one entry of the translation cache covers");
    list.add_binary_size("mtu", mtu, {256, 4096}, "The port's active MTU");
    list.add("ack_request_interval", transport.ack_request_interval, {1, 4096},
             "Packets of a long message between two requests for an ACK");
    list.add_choice("congestion_control", transport.congestion_control, roce::congestion_control_names(),
                    "The algorithm that paces each QP");
    list.add("cnp_interval", transport.cnp_interval, {0ns, 1s}, "Shortest gap between two CNPs for one QP");
    declare_dcqcn(list, transport.dcqcn);
}

RoceEngine::RoceEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                       const net::Mac::Parameters& port, BackendHost& host, ContextCache& contexts,
                       ContextCache& translations)
    : Backend(name), to_mac("to_mac", [this](Payload& payload,
                                             Time at) { take_mac_response(static_cast<Transaction&>(payload), at); }),
      from_mac("from_mac", [this](Payload& payload, Time at, Timing timing) { accept(payload, at, timing); }),
      parameters_(parameters), line_rate_(port.rate), framing_(port.wire_framing()), host_(host), contexts_(contexts),
      translations_(translations), transport_(transport_settings(parameters, port.rate), *this),
      window_(std::max<std::uint64_t>(
          static_cast<std::uint64_t>(to_seconds(parameters.prefetch_time) * port.rate.bits_per_second / 8),
          2 * parameters.mtu)) {
    dma.on_write_done = [this] {
        if (!incoming_.empty() && !preparation_.waiting) receiver_.wake_now();
    };
    if (parameters.memory_rate) memory_.emplace(*this, "memory");
    if (!parameters.pcie_rate) return;
    dma_reads_.emplace(*this, "dma_reads");
    dma_writes_.emplace(*this, "dma_writes");
}

std::vector<Limit> RoceEngine::limits() const {
    std::vector<Limit> all{{"write_window", &write_window_exhausted_}, {"prefetch_time", &prefetch_exhausted_}};
    for (std::size_t cause = 0; cause < roce::stall_names.size(); ++cause)
        all.push_back({roce::stall_names[cause], &transport_.stalls().of(static_cast<roce::Stall>(cause))});
    return all;
}

std::vector<Statistic> RoceEngine::statistics() const {
    std::vector<Statistic> result = Module::statistics();
    for (const roce::PortCounter& counter : transport_.counters()) {
        result.push_back({counter.name, {}, static_cast<double>(counter.value)});
    }
    return result;
}

void RoceEngine::set_link_up(bool up) {
    transport_.set_link_up(up);
    transmitter_.wake_now();
}

void RoceEngine::prepare_for_control() {
    release_effects();
    transmitter_.wake_now();
}

void RoceEngine::post_send(QpHandle qp, const SendRequest& request, roce::Origin origin,
                           std::span<const BusAddress> pages) {
    transport_.post_send(qp, request, origin, pages);
    transmitter_.wake_now();
}

void RoceEngine::post_receive(QpHandle qp, const ReceiveRequest& request, roce::Origin origin) {
    transport_.post_receive(qp, request, origin);
}

void RoceEngine::post_shared_receive(SrqHandle srq, const ReceiveRequest& request, roce::Origin origin) {
    transport_.post_shared_receive(srq, request, origin);
}

void RoceEngine::transmit() {
    const Time instant = now();
    if (transport_.next_deadline() <= instant) transport_.advance(instant);
    for (;;) {
        window_.collect(instant);
        close_priorities(window_.closed());
        if (!transport_.may_have_packet(false)) break;
        Outgoing& next = outgoing_.push_recycled();
        if (!next.buffer) next.buffer = Buffer::allocate(roce::max_frame_bytes);
        next.packet.frame = next.buffer.bytes();
        if (!transport_.next_packet(instant, next.packet, false)) {
            outgoing_.drop_back();
            break;
        }
        next.buffer.shrink(next.packet.frame.size());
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
}

inline void RoceEngine::watch_deadline(Time deadline) {
    transport_timer_.wake_at(std::max(deadline, now() + Duration{1}));
}

void RoceEngine::wake_transmitter_if_needed() {
    const Time deadline = transport_.next_deadline();
    if (deadline <= now() || (closed_ != 0 && (closed_ & ~window_.closed()) != 0) || transport_.may_have_packet(false))
        return transmitter_.wake_now();
    watch_deadline(deadline);
}

inline void RoceEngine::close_priorities(unsigned bits) {
    if (std::exchange(closed_, bits) != bits) transport_.hold_priorities(bits);
}

[[gnu::always_inline]] inline void RoceEngine::take_mac_response(Transaction& frame, Time at) {
    if (frame.done) frame.done(frame);
    const unsigned priority = std::exchange(answered_priority_, 0);
    const std::uint32_t bytes = frame.get_data_length();
    window_.leave_queue(priority, bytes);
    free_window(at, priority, bytes);
    frame.release();
    time_window();
}

Time RoceEngine::pass_host(std::optional<Resource>& direction, Time at, std::size_t bytes) {
    if (direction && parameters_.pcie_rate) at = direction->occupy(at, parameters_.pcie_rate->time_for(bytes));
    // The two ways come out of time order, so each takes its turn as it is asked for.
    if (memory_ && parameters_.memory_rate)
        at = std::max(at, memory_->occupy(now(), parameters_.memory_rate->time_for(bytes)));
    return at;
}

void RoceEngine::start_gather(std::uint64_t sequence) {
    Outgoing& outgoing = outgoing_.back();
    const auto filled = [this, sequence] {
        if (--outgoing_[sequence - first_outgoing_].misses == 0) read_payload(sequence);
    };
    outgoing.misses = outgoing.reads = 0;
    for (const roce::Extent& extent : outgoing.packet.gather) {
        outgoing.misses += miss_translations(extent.address, extent.length, filled);
    }
    if (outgoing.misses == 0) read_payload(sequence);
}

void RoceEngine::read_payload(std::uint64_t sequence) {
    Outgoing& outgoing = outgoing_[sequence - first_outgoing_];
    Bytes rest = outgoing.packet.frame.subspan(outgoing.packet.payload_offset + outgoing.packet.inline_bytes);
    outgoing.reads = static_cast<std::uint32_t>(outgoing.packet.gather.size());
    for (const roce::Extent& extent : outgoing.packet.gather) {
        dma.read_payload(extent.address, outgoing.buffer, rest.first(extent.length),
                         [this, sequence](Transaction& read) {
                             Outgoing& owner = outgoing_[sequence - first_outgoing_];
                             owner.gathered = owner.gathered && read.is_response_ok();
                             owner.abandoned = owner.abandoned || read.abandoned;
                             if (--owner.reads == 0) send_ready_packets();
                         });
        rest = rest.subspan(extent.length);
    }
    if (outgoing.reads == 0) send_ready_packets();
}

void RoceEngine::send_ready_packets() {
    while (!outgoing_.empty() && outgoing_.front().misses == 0 && outgoing_.front().reads == 0) {
        send(outgoing_.front());
        outgoing_.drop_front();
        ++first_outgoing_;
    }
    // Finishing a packet can start a timer, or complete a request that others wait behind.
    wake_transmitter_if_needed();
}

Time RoceEngine::departure_of(const roce::OutgoingPacket& packet) {
    const roce::OpcodeInfo& info = packet.header.info();
    const Duration work = std::max(parameters_.packet_time, parameters_.buffer_rate.time_for(packet.frame.size()));
    Time at = transmit_unit_.occupy(now(), work) + parameters_.transmit_latency;
    if (paces_host_ && !packet.gather.empty()) at = pass_host(dma_reads_, at, packet.header.payload.size());
    const bool answers_atomic = info.kind == roce::PacketKind::atomic_ack;
    if (!packet.gather.empty() || answers_atomic) at += parameters_.gather_latency;
    if (answers_atomic) at += parameters_.atomic_latency;
    if (info.is_response() && info.kind != roce::PacketKind::ack) at += parameters_.response_latency;
    if (parameters_.message_gap != 0ns) {
        const bool ends_data = info.has(roce::trait::last) && info.has(roce::trait::payload);
        const Duration slot =
            line_rate_.time_for(net::wire_bytes(packet.frame, framing_)) + (ends_data ? parameters_.message_gap : 0ns);
        at = egress_.occupy(at, slot) - slot;
    }
    return last_departure_ = std::max(at, last_departure_);
}

void RoceEngine::send(Outgoing& outgoing) {
    const roce::OutgoingPacket& packet = outgoing.packet;
    const auto size = static_cast<std::uint32_t>(packet.frame.size());
    if (outgoing.abandoned) abandon(packet.qp);
    const bool sealed = transport_.finish_packet(now(), outgoing.packet, outgoing.gathered);
    Buffer frame = std::move(outgoing.buffer);
    if (!sealed || !packet.to_wire) window_.give_back(packet.priority, size);
    if (!sealed) return;

    const Time at = departure_of(packet);
    if (auto* observer = RequestObserver::current) observer->packet_sent(*this, packet, outgoing.taken, at);
    ++packets_sent_;
    sent_.pulse(1, at);
    sent_opcode_.set(raw(packet.header.opcode), at);
    sent_psn_.set(packet.header.psn.value(), at);
    if (logging()) log("send {}", roce::describe(packet.header));

    if (packet.to_self) {
        window_.take(packet.priority, size);
        const Time back = loopback_.occupy(at, line_rate_.time_for(size));
        arrivals_.push(received_by(back, size), {frame, back, nullptr, size, packet.priority});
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
