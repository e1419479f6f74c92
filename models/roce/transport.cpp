#include <rnicsim/roce/transport.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/completer.hpp>
#include <rnicsim/roce/demultiplexer.hpp>
#include <rnicsim/roce/qp_control.hpp>
#include <rnicsim/roce/receive_consumer.hpp>
#include <rnicsim/roce/requester.hpp>
#include <rnicsim/roce/response_sender.hpp>
#include <rnicsim/roce/selective_completer.hpp>
#include <rnicsim/roce/selective_responder.hpp>

#include <stdexcept>

namespace rnicsim::roce {
namespace {

const Transport::Settings& checked(const Transport::Settings& settings) {
    const auto require = [](bool holds, const char* message) {
        if (!holds) throw std::invalid_argument(message);
    };
    const DcqcnSettings& dcqcn = settings.dcqcn;
    require(is_mtu(settings.port_mtu), "the port's MTU must be 256, 512, 1024, 2048 or 4096");
    require(settings.line_rate.bits_per_second > 0, "the line rate must be above 0");
    require(!settings.pkeys.empty() && settings.pkeys.size() <= 0xffff, "the P_Key table needs 1 to 65535 entries");
    require(settings.ack_request_interval >= 1 && settings.ack_request_interval <= Psn::window / 2,
            "the interval between ACK requests must be 1 to 4194304 packets");
    require(settings.ack_timer.floor <= 31 && settings.ack_timer.floor_backoff >= 1 &&
                settings.ack_timer.floor_backoff <= 4,
            "the ACK timer's floor must be 0 to 31, and its backoff 1 to 4");
    require(settings.ack_timer.early_retry >= 0ns && settings.ack_timer.early_retry <= 1s,
            "the ACK timer's early retry must come within 1 s");
    require(dcqcn.alpha_period > 0ns && dcqcn.increase_period > 0ns, "DCQCN's periods must be above 0");
    require(dcqcn.additive_increase.bits_per_second > 0, "DCQCN's additive increase must be above 0");
    require(dcqcn.gain >= 0 && dcqcn.gain <= 1 && dcqcn.initial_alpha >= 0 && dcqcn.initial_alpha <= 1,
            "DCQCN's gain and initial alpha must be 0 to 1");
    require(settings.trains.bytes <= longest_train, "a train holds at most 60 KiB");
    const SwiftSettings& swift = settings.swift;
    require(swift.base_target > 0ns && swift.min_window > 0, "Swift's base target and least window must be above 0");
    require(swift.flow_scaling_min_window > 0 && swift.flow_scaling_min_window < swift.flow_scaling_max_window,
            "Swift's flow_scaling_min_window must be above 0 and below its flow_scaling_max_window");
    const HpccSettings& hpcc = settings.hpcc;
    require(hpcc.base_round_trip >= Telemetry::period_unit && hpcc.target_load > 0 && hpcc.additive_increase > 0,
            "HPCC's base round trip must be at least 100 ns, and its target load and additive increase above 0");
    const SelectiveSettings& selective = settings.selective;
    require(selective.bitmap >= 1 && selective.bitmap <= 1U << 16, "the bitmap must cover 1 to 65536 packets");
    require(selective.max_in_flight != 0, "the cap on bytes in flight must be above 0");
    require(selective.low_timeout > 0ns && selective.high_timeout > 0ns,
            "selective repeat's time-outs must be above 0");
    return settings;
}

/// Copied faster than a new one is cleared. If it were const, the compiler would clear it all the same.
[[gnu::used]] Packet blank_packet;

[[gnu::flatten, gnu::noinline]] bool admit_into_blank(PortContext& port, ConstBytes frame, Packet& packet,
                                                      QpHandle sender) {
    return Demultiplexer{port}.admit(frame, packet, sender);
}

} // namespace

Transport::Transport(const Settings& settings, Environment& environment)
    : port_(std::make_unique<PortContext>(checked(settings), environment)) {}

Transport::~Transport() = default;

void Transport::set_mac(const MacAddress& mac) { port_->settings.mac = mac; }

void Transport::set_link_up(bool up) {
    const bool was_active = port_->is_active();
    port_->link_up = up;
    port_->report_state(was_active);
}

Capabilities Transport::limit(const Capabilities& wanted) {
    Capabilities offered = wanted;
    offered.max_qps = std::min(wanted.max_qps, QueuePairTable::max_qps);
    offered.max_srqs = std::min(wanted.max_srqs, SrqTable::max_srqs);
    offered.max_mrs = std::min(wanted.max_mrs, 1U << 23);
    offered.max_windows = std::min(wanted.max_windows, 1U << 22);
    offered.max_reads = std::min(wanted.max_reads, 255U);
    offered.gid_table_size = std::min(wanted.gid_table_size, 256U);
    port_->gids.resize(offered.gid_table_size);
    return offered;
}

PortAttributes Transport::query_port() const {
    const Settings& settings = port_->settings;
    return {.bits_per_second = static_cast<std::uint64_t>(settings.line_rate.bits_per_second),
            .gid_table_size = port_->gids.size(),
            .bad_pkeys = static_cast<std::uint32_t>(port_->counters.port_rcv_constraint_errors),
            .bad_qkeys = static_cast<std::uint32_t>(port_->counters.bad_qkeys),
            .active_mtu = settings.port_mtu,
            .pkey_table_size = static_cast<std::uint16_t>(settings.pkeys.size()),
            .active = port_->is_active()};
}

std::uint16_t Transport::query_pkey(std::uint16_t index) const {
    return index < port_->settings.pkeys.size() ? port_->settings.pkeys[index] : 0;
}

Error Transport::set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) {
    return port_->gids.set(index, entry);
}

void Transport::set_gid_mac(std::uint32_t index, const MacAddress& mac) { port_->gids.set_mac(index, mac); }

// A PD is only a number to compare, and CQs are their owner's.
Error Transport::create_pd(PdHandle /*pd*/) { return Error::none; }
void Transport::destroy_pd(PdHandle /*pd*/) {}
Error Transport::create_cq(CqHandle /*cq*/, std::uint32_t /*entries*/) { return Error::none; }
void Transport::destroy_cq(CqHandle /*cq*/) {}

Outcome<RegionKeys> Transport::create_region(MrHandle mr, RegionSpec spec) {
    return port_->keys.create_region(mr, std::move(spec));
}

Error Transport::change_region(MrHandle mr, RegionChange change) {
    return port_->keys.change_region(mr, std::move(change));
}

Error Transport::destroy_region(MrHandle mr) { return port_->keys.destroy_region(mr); }

Outcome<MemoryKey> Transport::create_key(MrHandle mr, const KeySpec& spec, Verdict& flaw) {
    return port_->keys.create_key(mr, spec, flaw);
}

std::uint32_t Transport::keys_in(PdHandle pd) const { return port_->keys.keys_in(pd); }

Outcome<MemoryKey> Transport::create_window(MwHandle mw, PdHandle pd, WindowType type) {
    return port_->keys.create_window(mw, pd, type);
}

void Transport::destroy_window(MwHandle mw) { port_->keys.destroy_window(mw); }

Error Transport::create_srq(const SrqSpec& spec) { return port_->srqs.add(spec); }

Error Transport::set_srq_limit(SrqHandle srq, std::uint32_t limit) {
    ReceiveQueue* queue = port_->srqs.find(srq);
    if (queue == nullptr) return Error::not_found;
    queue->limit = limit;
    return Error::none;
}

std::uint32_t Transport::srq_limit(SrqHandle srq) const {
    const ReceiveQueue* queue = port_->srqs.find(srq);
    return queue != nullptr ? queue->limit : 0;
}

void Transport::destroy_srq(SrqHandle srq) { port_->srqs.remove(srq); }

Outcome<QpNumber> Transport::create_qp(const QpSpec& spec) { return QpControl{*port_}.create(spec); }

Error Transport::modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) {
    return QpControl{*port_}.modify(handle, mask, attributes);
}

void Transport::bound_ack_requests(QpHandle handle, std::uint8_t log_packets) {
    QueuePair* qp = port_->qps.find(handle);
    if (qp != nullptr) qp->send.log_ack_interval = std::min(log_packets, SendQueue::no_ack_bound);
}

QpAttributes Transport::query_qp(QpHandle handle) const { return QpControl{*port_}.query(handle); }

void Transport::destroy_qp(QpHandle handle) { QpControl{*port_}.destroy(handle); }

Error Transport::attach_multicast(QpHandle handle, const Gid& group) {
    const QueuePair* qp = port_->qps.find(handle);
    if (qp == nullptr) return Error::not_found;
    if (qp->spec.type != QpType::ud || !is_multicast(group)) return Error::invalid;
    port_->groups.attach(handle, group);
    return Error::none;
}

Error Transport::detach_multicast(QpHandle handle, const Gid& group) {
    return port_->groups.detach(handle, group) ? Error::none : Error::invalid;
}

Error Transport::create_flow(FlowHandle flow, const FlowRule& rule) {
    if (rule.targets.count == 0 || rule.targets.count > FlowTargets::most_qps) return Error::invalid;
    port_->flows.add(flow, rule);
    return Error::none;
}

void Transport::destroy_flow(FlowHandle flow) { port_->flows.remove(flow); }

FramePort* Transport::frame_port() { return &port_->frames; }

// Each call on a packet's path is flattened into one function. Errors and the rarer operations are marked noinline,
// which keeps those functions small.

[[gnu::flatten]] void Transport::post_send(QpHandle qp, const SendRequest& request, Origin origin,
                                           std::span<const BusAddress> pages) {
    if (QueuePair* found = port_->qps.find(qp)) Requester{*port_, *found}.post(request, origin, pages);
}

void Transport::post_receive(QpHandle qp, const ReceiveRequest& request, Origin origin) {
    if (QueuePair* found = port_->qps.find(qp)) ReceiveConsumer{*port_, *found}.post(request, origin);
}

void Transport::post_shared_receive(SrqHandle srq, const ReceiveRequest& request, Origin origin) {
    ReceiveQueue* queue = port_->srqs.find(srq);
    if (queue == nullptr) return;
    if (Verdict verdict = queue->post(request, origin))
        port_->diagnose(std::move(*verdict), fmt::format("SRQ {} slot {}", raw(srq), origin.slot),
                        "it fails when a message takes it");
}

bool Transport::may_have_packet(bool only_overtaking) const {
    return !port_->final_acks.empty() || !port_->urgent.empty() || (!only_overtaking && !port_->ready.empty());
}

[[gnu::flatten]] bool Transport::next_packet(Time now, OutgoingPacket& packet, bool only_overtaking) {
    return Arbiter{*port_}.next_packet(now, packet, only_overtaking);
}

void Transport::hold_priorities(unsigned bits) { port_->ready.held = bits; }

[[gnu::flatten]] bool Transport::finish_packet(Time now, OutgoingPacket& packet, bool gathered) {
    return Arbiter{*port_}.finish_packet(now, packet, gathered);
}

std::optional<Packet> Transport::admit(ConstBytes frame, QpHandle sender) {
    std::optional<Packet> packet = blank_packet;
    if (!admit_into_blank(*port_, frame, *packet, sender)) packet.reset();
    return packet;
}

bool Transport::admit(ConstBytes frame, Packet& packet, QpHandle sender) {
    packet = blank_packet;
    return admit_into_blank(*port_, frame, packet, sender);
}

[[gnu::flatten]] bool Transport::prerequisites(const Packet& packet, Prerequisites& needs) const {
    return Demultiplexer{*port_}.prerequisites(packet, needs);
}

[[gnu::flatten]] bool Transport::receive(Time now, const Packet& packet, std::optional<std::uint64_t> atomic_operand) {
    Demultiplexer{*port_}.receive(now, packet, atomic_operand);
    return port_->releasing.has_value();
}

bool Transport::release(ReleasedPacket& released) {
    const std::optional<QpHandle> handle = std::exchange(port_->releasing, std::nullopt);
    QueuePair* qp = handle ? port_->qps.find(*handle) : nullptr;
    return qp != nullptr && qp->selective && SelectiveResponder{*port_, *qp}.release(released);
}

void Transport::decline(QpHandle qp, Syndrome syndrome) {
    QueuePair* found = port_->qps.find(qp);
    if (found == nullptr) return;
    ResponseSender responses{*port_, *found};
    found->inbound.nak_sent = true;
    is_fatal_nak(syndrome) ? responses.refuse(syndrome, found->inbound.expected_psn) : responses.acknowledge(syndrome);
}

Time Transport::next_deadline() const { return port_->timers.next(); }

void Transport::advance(Time now) {
    while (const auto timer = port_->timers.take_due(now)) {
        QueuePair* qp = port_->qps.find(timer->qp);
        if (qp == nullptr) continue;
        switch (timer->kind) {
        case TimerKind::ack: Completer{*port_, *qp}.check_ack_timer(now); break;
        case TimerKind::pacing: port_->ready.add(timer->qp); break;
        case TimerKind::cnp: ResponseSender{*port_, *qp}.check_cnp_timer(now); break;
        case TimerKind::rnr: Completer{*port_, *qp}.check_rnr_timer(now); [[fallthrough]];
        case TimerKind::recovery:
            if (qp->selective) SelectiveCompleter{*port_, *qp}.review(now);
            break;
        }
    }
}

std::vector<PortCounter> Transport::counters() const { return port_->counters.list(); }

const Stalls& Transport::stalls() const { return port_->stalls; }

QpProgress Transport::progress_of(QpHandle handle) const {
    const QueuePair* qp = port_->qps.find(handle);
    if (qp == nullptr) return {};
    const ReceiveQueue* shared = port_->srqs.find(qp->spec.srq);
    const SendQueue& send = qp->send;
    return {.state = qp->state(),
            .unacked_psn = Psn(send.unacked_psn),
            .unsent_psn = Psn(send.unsent_psn),
            .expected_psn = qp->inbound.expected_psn,
            .msn = qp->inbound.msn,
            .outstanding_reads = send.outstanding_reads,
            .receives = static_cast<std::uint32_t>((shared != nullptr ? *shared : qp->receives).requests.size()),
            .retries = std::min(send.retries, qp->attributes.retry_count),
            .rnr_retries = send.rnr_retries,
            .ack_timer = send.ack_deadline != never,
            .rnr_timer = send.rnr_deadline != never,
            .nak_sent = qp->inbound.nak_sent};
}

bool Transport::rename_region(MrHandle mr, MemoryKey key) { return port_->keys.rename(mr, key); }

} // namespace rnicsim::roce
