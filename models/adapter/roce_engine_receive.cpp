/// The RoCE engine's receive pipeline, and the way from the transport to host memory.
#include <rnicsim/adapter/roce_engine.hpp>

#include <rnicsim/adapter/request_observer.hpp>
#include <rnicsim/net/frame.hpp>

namespace rnicsim::adapter {
namespace {

/// Whether the packet brings all the data of a SEND on a connection, or of the answer to a READ or an atomic.
bool is_whole_message(const roce::Packet& packet) {
    const roce::OpcodeInfo& info = packet.info();
    if (info.kind == roce::PacketKind::atomic_ack) return true;
    return (info.kind == roce::PacketKind::send || info.kind == roce::PacketKind::read_response) &&
           info.has(roce::trait::first) && info.has(roce::trait::last) && !info.has(roce::trait::deth);
}

} // namespace

void RoceEngine::accept(Payload& payload, Time at, Timing timing) {
    if (net::refuse_unless_frame(payload)) return from_mac.respond(payload, at);
    const bool blocking = timing == Timing::lt;
    const Time received = received_by(at, payload.get_data_length());
    arrivals_.push(received, {keep_data(payload), at, blocking ? nullptr : &payload});
    if (blocking) from_mac.respond(payload, received);
}

Time RoceEngine::received_by(Time at, std::size_t bytes) {
    const Duration work = std::max(parameters_.packet_time, parameters_.buffer_rate.time_for(bytes));
    if (paces_host_) at = pass_host(dma_writes_, at, bytes);
    return receive_unit_.occupy(at, work) + parameters_.receive_latency;
}

void RoceEngine::admit(Arrival& arrival) {
    Incoming& incoming = incoming_.push_recycled();
    if (!transport_.admit(arrival.frame.bytes(), incoming.packet)) {
        incoming_.drop_back();
        return release(arrival);
    }
    incoming.arrival = std::move(arrival);
    incoming.context_missing = !contexts_.holds(raw(incoming.packet.destination_qp));
    if (!incoming.context_missing) return receive();
    contexts_.fill([this, sequence = first_incoming_ + incoming_.size() - 1] {
        incoming_[sequence - first_incoming_].context_missing = false;
        receive();
    });
}

void RoceEngine::release(const Arrival& arrival) {
    if (arrival.unanswered != nullptr) from_mac.respond(*arrival.unanswered, now());
    if (arrival.window_bytes != 0) free_window(now(), arrival.priority, arrival.window_bytes);
}

void RoceEngine::receive() {
    while (!incoming_.empty() && !incoming_.front().context_missing && held_effects_.empty() &&
           dma.unfinished_write_bytes() < parameters_.write_window && prepare(incoming_.front().packet)) {
        const roce::Packet& packet = incoming_.front().packet;
        ++packets_received_;
        received_.pulse(1, now());
        received_opcode_.set(raw(packet.opcode));
        received_psn_.set(packet.psn.value());
        if (logging()) log("receive {}", roce::describe(packet));
        short_message_.expected = packet.payload.size() <= short_message_.bytes.size() && is_whole_message(packet);
        transport_.receive(now(), packet, preparation_.operand);
        short_message_.expected = false;
        if (short_message_.size != 0) write_short_message();
        if (auto* observer = RequestObserver::current)
            observer->packet_received(*this, packet, incoming_.front().arrival.time);

        preparation_ = {};
        release(incoming_.front().arrival);
        incoming_.front().arrival.frame = {};
        incoming_.drop_front();
        ++first_incoming_;
        wake_transmitter_if_needed();
    }
    write_window_exhausted_.set(!incoming_.empty() && dma.unfinished_write_bytes() >= parameters_.write_window, now());
}

bool RoceEngine::prepare(const roce::Packet& packet) {
    if (preparation_.waiting) return false;
    if (!std::exchange(preparation_.checked, true)) {
        if (!transport_.prerequisites(packet, needs_)) return true;
    }
    while (preparation_.searches < needs_.starved_qps.size()) {
        const QpHandle qp = needs_.starved_qps[preparation_.searches++];
        preparation_.waiting = host_.find_receives(qp, [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    if (const std::optional<SrqHandle> srq = std::exchange(needs_.starved_srq, std::nullopt)) {
        preparation_.waiting = host_.find_shared_receives(*srq, [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    if (const std::optional<SrqHandle> srq = std::exchange(needs_.low_srq, std::nullopt)) {
        preparation_.waiting = host_.recount_receives(*srq, [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    const std::optional<BusAddress> target = std::exchange(needs_.atomic_target, std::nullopt);
    if (!target) return true;

    // Nothing else is received until the result has been posted, and no later read passes that write.
    preparation_.waiting = true;
    dma.read(*target, sizeof(std::uint64_t), [this, start = now()](Transaction& read) {
        if (read.is_response_ok()) preparation_.operand = load<std::uint64_t>(read.get_data_ptr());
        if (read.abandoned) abandon(needs_.atomic_qp);
        atomic_done_.wake_at(atomics_.occupy(start, now() - start + parameters_.atomic_time));
    });
    return false;
}

void RoceEngine::resume_receiving() {
    preparation_.waiting = false;
    receiver_.wake_now();
}

void RoceEngine::write_memory(BusAddress address, ConstBytes data) {
    if (data.empty()) return;
    if (on_payload && !incoming_.empty()) on_payload(incoming_.front().packet.destination_qp, data.size());
    ShortMessage& kept = short_message_;
    if (!kept.expected) return post_write(address, data);
    std::ranges::copy(data, kept.bytes.begin() + kept.size);
    kept.size += data.size();
    kept.places.push_back({address, static_cast<std::uint32_t>(data.size())});
}

void RoceEngine::write_short_message() {
    if (short_message_.size == 0) return;
    ConstBytes rest = short_message_.bytes;
    for (const roce::Extent& place : short_message_.places) {
        post_write(place.address, rest.first(place.length));
        rest = rest.subspan(place.length);
    }
    short_message_.size = 0;
    short_message_.places.clear();
}

void RoceEngine::post_write(BusAddress address, ConstBytes data) {
    static constinit const Buffer no_frame;
    const Buffer& frame = incoming_.empty() ? no_frame : incoming_.front().arrival.frame;
    const std::uint32_t misses = miss_translations(address, data.size(), [this] {
        if (--write_misses_ == 0) release_effects();
    });
    write_misses_ += misses;
    if (misses == 0 && held_effects_.empty()) return dma.write_payload(address, data, frame);
    held_effects_.push(
        [this, address, copy = Buffer::copy_of(data)] { dma.write_payload(address, copy.bytes(), copy); });
}

void RoceEngine::complete(const Completion& completion, std::uint32_t slot, bool signalled) {
    ShortMessage& kept = short_message_;
    const bool takes_data = completion.opcode == Opcode::receive ||
                            (completion.opcode >= Opcode::read && completion.opcode <= Opcode::fetch_add);
    if (kept.size != 0 && takes_data && signalled && completion.status == Status::success &&
        completion.length == kept.size && held_effects_.empty() &&
        host_.complete_with_payload(completion, slot, ConstBytes(kept.bytes).first(kept.size))) {
        kept.size = 0;
        return kept.places.clear();
    }
    write_short_message();
    if (held_effects_.empty()) return host_.complete(completion, slot, signalled);
    held_effects_.push([this, completion, slot, signalled] { host_.complete(completion, slot, signalled); });
}

void RoceEngine::raise(const AsyncEvent& event) {
    if (held_effects_.empty()) return host_.raise(event);
    held_effects_.push([this, event] { host_.raise(event); });
}

void RoceEngine::release_effects() {
    while (!held_effects_.empty()) held_effects_.pop()();
    if (!incoming_.empty()) receiver_.wake_now();
}

} // namespace rnicsim::adapter
