#include <rnicsim/adapter/receive_pipeline.hpp>

#include <rnicsim/adapter/transmit_pipeline.hpp>

namespace rnicsim::adapter {
namespace {

bool starts_answer(const roce::OpcodeInfo& info) {
    return info.kind == roce::PacketKind::read_response ? info.has(roce::trait::first) : info.is_response();
}

} // namespace

ReceivePipeline::ReceivePipeline(Backend& engine, const RoceParameters& parameters, BitRate line_rate,
                                 roce::Transport& transport, DmaPort& dma, HostPacer& pacer, EffectQueue& effects,
                                 TransmitPipeline& transmitter)
    : from_mac("from_mac", [this](Payload& payload, Time at, Timing timing) { accept(payload, at, timing); }),
      engine_(engine), parameters_(parameters), line_rate_(line_rate), transport_(transport), dma_(dma), pacer_(pacer),
      effects_(effects), transmitter_(transmitter) {
    if (parameters.receive_time != 0ns) matching_.emplace(engine, "matching");
    dma.on_write_done = [this] {
        if (!preparation_.waiting) wake();
    };
}

void ReceivePipeline::loop_back(const Buffer& frame, Time at, const roce::OutgoingPacket& packet) {
    const auto size = static_cast<std::uint16_t>(frame.bytes().size());
    arrivals_.push(received_by(at, size), {frame, at, nullptr, size, packet.priority, packet.qp});
}

void ReceivePipeline::accept(Payload& payload, Time at, Timing timing) {
    if (net::refuse_unless_frame(payload)) return from_mac.respond(payload, at);
    const bool blocking = timing == Timing::lt || engine_.loosely_timed();
    const Time received = received_by(at, payload.get_data_length());
    arrivals_.push(received, {keep_data(payload), at, blocking ? nullptr : &payload});
    if (blocking) from_mac.respond(payload, received);
}

Time ReceivePipeline::received_by(Time at, std::size_t bytes) {
    if (paces_host_) at = pacer_.write(at, bytes);
    return receive_unit_.occupy(at, std::max(parameters_.packet_time, buffer_time_(bytes))) +
           parameters_.receive_latency - parameters_.pipeline_overlap(bytes, line_rate_);
}

void ReceivePipeline::admit(Arrival& arrival) {
    Incoming& incoming = incoming_.push_recycled();
    if (!transport_.admit(arrival.frame.bytes(), incoming.packet, arrival.sender)) {
        incoming_.drop_back();
        return release(arrival);
    }
    incoming.arrival = std::move(arrival);
    incoming.misses = 0;
    const auto look_up = [&](CacheIf& cache) {
        if (cache.holds(raw(incoming.packet.destination_qp))) return;
        ++incoming.misses;
        cache.fill([this, sequence = first_incoming_ + incoming_.size() - 1] {
            --incoming_[sequence - first_incoming_].misses;
            receive();
        });
    };
    look_up(*engine_.contexts.operator->());
    if (engine_.wqes.size() != 0 && starts_answer(incoming.packet.info())) look_up(*engine_.wqes.operator->());
    if (incoming.misses == 0) receive();
}

void ReceivePipeline::release(const Arrival& arrival) {
    if (arrival.unanswered != nullptr) from_mac.respond(*arrival.unanswered, now());
    if (arrival.window_bytes != 0) transmitter_.free_window(now(), arrival.priority, arrival.window_bytes);
}

void ReceivePipeline::receive() {
    while (has_packet() && !effects_.holding() && dma_.unfinished_write_bytes() < parameters_.write_window) {
        if (releasing_) [[unlikely]] {
            if (!receive_released()) break;
            continue;
        }
        const roce::Packet& packet = incoming_.front().packet;
        if (incoming_.front().misses != 0 || !prepare(packet)) break;
        ++packets_received_;
        if (probes_.attached()) probes_.show(packet, packet.destination_qp, now());
        if (engine_.logging()) engine_.log("receive {}", roce::describe(packet));
        process(packet, incoming_.front().arrival.frame);
        if (engine_.packet_received.heard()) engine_.packet_received(packet, incoming_.front().arrival.time);

        release(incoming_.front().arrival);
        incoming_.front().arrival.frame = {};
        incoming_.drop_front();
        ++first_incoming_;
        transmitter_.wake_if_needed();
    }
    write_window_exhausted_.set(has_packet() && dma_.unfinished_write_bytes() >= parameters_.write_window, now());
}

bool ReceivePipeline::receive_released() {
    if (!prepare(released_->packet)) return false;
    process(released_->packet, {});
    transmitter_.wake_if_needed();
    return true;
}

inline void ReceivePipeline::process(const roce::Packet& packet, const Buffer& frame) {
    effects_.begin_packet(packet, frame);
    releasing_ = transport_.receive(now(), packet, preparation_.operand);
    effects_.end_packet();
    preparation_ = {};
    if (!releasing_) [[likely]]
        return;
    if (!released_) released_ = std::make_unique<roce::ReleasedPacket>();
    releasing_ = transport_.release(*released_);
}

bool ReceivePipeline::prepare(const roce::Packet& packet) {
    if (preparation_.waiting) return false;
    if (!std::exchange(preparation_.checked, true)) {
        if (matching_ && match_receive(packet)) [[unlikely]]
            return false;
        if (!transport_.prerequisites(packet, needs_)) return true;
    }
    while (preparation_.searches < needs_.starved_qps.size()) {
        const QpInfo* qp = engine_.qps->find(needs_.starved_qps[preparation_.searches++]);
        if (qp == nullptr) continue;
        preparation_.waiting = engine_.receives->find_receives(QueueId::feeding(*qp), [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    if (const std::optional<SrqHandle> srq = std::exchange(needs_.starved_srq, std::nullopt)) {
        preparation_.waiting = engine_.receives->find_receives(QueueId::of(*srq), [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    if (const std::optional<SrqHandle> srq = std::exchange(needs_.low_srq, std::nullopt)) {
        preparation_.waiting = engine_.receives->recount_receives(QueueId::of(*srq), [this] { resume_receiving(); });
        if (preparation_.waiting) return false;
    }
    const std::optional<BusAddress> target = std::exchange(needs_.atomic_target, std::nullopt);
    if (!target) return true;

    // Nothing else is received until the result has been posted, and no later read passes that write.
    preparation_.waiting = true;
    dma_.read(*target, sizeof(std::uint64_t), [this, start = now()](Transaction& read) {
        if (read.is_response_ok()) preparation_.operand = load<std::uint64_t>(read.get_data_ptr());
        if (read.abandoned) abandon(transport_, needs_.atomic_qp);
        operation_done_.wake_at(atomics_.occupy(start, now() - start + parameters_.atomic_time));
    });
    return false;
}

bool ReceivePipeline::match_receive(const roce::Packet& packet) {
    const roce::OpcodeInfo& info = packet.info();
    const bool takes_one = info.has(info.kind == roce::PacketKind::send ? roce::trait::first : roce::trait::immediate);
    if (!takes_one || preparation_.matched) return false;
    preparation_ = {.waiting = true, .matched = true};
    operation_done_.wake_at(matching_->occupy(now(), parameters_.receive_time));
    return true;
}

void ReceivePipeline::resume_receiving() {
    preparation_.waiting = false;
    receiver_.wake_now();
}

} // namespace rnicsim::adapter
