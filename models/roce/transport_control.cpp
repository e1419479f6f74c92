/// The transport's control path.
#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/port.hpp>

#include <stdexcept>

namespace rnicsim::roce {
namespace {

constexpr std::uint32_t port_number = 1;
constexpr std::uint32_t most_srqs = 1U << 24;

bool is_mtu(std::uint16_t bytes) { return std::has_single_bit(bytes) && bytes >= 256 && bytes <= 4096; }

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
    require(dcqcn.alpha_period > 0ns && dcqcn.increase_period > 0ns, "DCQCN's periods must be above 0");
    require(dcqcn.additive_increase.bits_per_second > 0, "DCQCN's additive increase must be above 0");
    require(dcqcn.gain >= 0 && dcqcn.gain <= 1 && dcqcn.initial_alpha >= 0 && dcqcn.initial_alpha <= 1,
            "DCQCN's gain and initial alpha must be 0 to 1");
    return settings;
}

QpAttributes merged(QpAttributes into, std::uint32_t mask, const QpAttributes& from) {
    const auto take = [&](std::uint32_t bit, auto member) {
        if ((mask & bit) != 0) into.*member = from.*member;
    };
    take(qp_mask::access, &QpAttributes::access);
    take(qp_mask::pkey_index, &QpAttributes::pkey_index);
    take(qp_mask::port, &QpAttributes::port);
    take(qp_mask::qkey, &QpAttributes::qkey);
    take(qp_mask::address, &QpAttributes::address);
    take(qp_mask::path_mtu, &QpAttributes::path_mtu);
    take(qp_mask::timeout, &QpAttributes::timeout);
    take(qp_mask::retry_count, &QpAttributes::retry_count);
    take(qp_mask::rnr_retry, &QpAttributes::rnr_retry);
    take(qp_mask::max_reads_outgoing, &QpAttributes::max_reads_outgoing);
    take(qp_mask::min_rnr_timer, &QpAttributes::min_rnr_timer);
    take(qp_mask::max_reads_incoming, &QpAttributes::max_reads_incoming);
    take(qp_mask::destination_qp, &QpAttributes::destination_qp);
    into.timeout &= 0x1f;
    into.min_rnr_timer &= 0x1f;
    into.retry_count &= 7;
    into.rnr_retry &= 7;
    return into;
}

void connect(Port& port, QueuePair& qp, const Route& route) {
    qp.route = route;
    port.ready.set_priority(qp.spec.handle, route.priority());
    qp.loops_back = port.loops_back(qp.route);
    if (port.make_congestion_control == nullptr || route.network == NetworkType::roce_v1) return;
    qp.congestion = port.make_congestion_control(port.settings);
    qp.route.traffic_class = (route.traffic_class & ~3U) | raw(Ecn::capable_0);
}

void change_state(Port& port, QueuePair& qp, QpState state, bool notify_when_drained) {
    if (state == QpState::reset) return port.reset_qp(qp);
    if (state == QpState::error) return port.fail(qp);
    const QpState previous = std::exchange(qp.attributes.state, state);
    if (state == QpState::sqd && previous != QpState::sqd) {
        qp.attributes.notify_when_drained = notify_when_drained ? 1 : 0;
        qp.attributes.draining = 1;
        port.check_drained(qp);
    } else if (state == QpState::rts) {
        qp.attributes.draining = 0;
        if (!qp.send.requests.empty()) port.ready.add(qp.spec.handle);
    }
}

} // namespace

Transport::Transport(const Settings& settings, Environment& environment)
    : port_(std::make_unique<Port>(checked(settings), environment)) {}

Transport::~Transport() = default;

void Transport::set_mac(const MacAddress& mac) { port_->settings.mac = mac; }

void Transport::set_link_up(bool up) {
    if (std::exchange(port_->link_up, up) == up) return;
    if (!up) ++port_->counters.link_downed;
    port_->environment.raise({up ? EventType::port_active : EventType::port_error, port_number});
}

Capabilities Transport::limit(const Capabilities& wanted) {
    Capabilities offered = wanted;
    offered.max_qps = std::min(wanted.max_qps, Port::max_qps);
    offered.max_srqs = std::min(wanted.max_srqs, most_srqs);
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
            .active = port_->link_up};
}

std::uint16_t Transport::query_pkey(std::uint16_t index) const {
    return index < port_->settings.pkeys.size() ? port_->settings.pkeys[index] : 0;
}

Error Transport::set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) {
    return port_->gids.set(index, entry);
}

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

Outcome<MemoryKey> Transport::create_window(MwHandle mw, PdHandle pd, WindowType type) {
    return port_->keys.create_window(mw, pd, type);
}

void Transport::destroy_window(MwHandle mw) { port_->keys.destroy_window(mw); }

Error Transport::create_srq(const SrqSpec& spec) {
    const std::uint32_t index = raw(spec.handle);
    if (index >= most_srqs) return Error::no_resources;
    if (port_->find_srq(spec.handle) != nullptr) return Error::busy;
    if (index >= port_->srqs.size()) port_->srqs.resize(index + 1);
    port_->srqs[index] = std::make_unique<ReceiveQueue>(
        ReceiveQueue{.pd = spec.pd, .max_sges = spec.sges, .xrc_domain = spec.xrc_domain});
    return Error::none;
}

Error Transport::set_srq_limit(SrqHandle srq, std::uint32_t limit) {
    ReceiveQueue* queue = port_->find_srq(srq);
    if (queue == nullptr) return Error::not_found;
    queue->limit = limit;
    return Error::none;
}

std::uint32_t Transport::srq_limit(SrqHandle srq) const {
    const ReceiveQueue* queue = port_->find_srq(srq);
    return queue != nullptr ? queue->limit : 0;
}

void Transport::destroy_srq(SrqHandle srq) {
    if (port_->find_srq(srq) != nullptr) port_->srqs[raw(srq)].reset();
}

Outcome<QpNumber> Transport::create_qp(const QpSpec& spec) { return port_->create_qp(spec); }

Error Transport::modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) {
    Port& port = *port_;
    QueuePair* qp = port.find_qp(handle);
    if (qp == nullptr) return Error::not_found;
    const auto sets = [mask](std::uint32_t bits) { return (mask & bits) != 0; };
    if (sets(qp_mask::state) && attributes.state > QpState::error) return Error::invalid;
    if (sets(qp_mask::pkey_index) && attributes.pkey_index >= port.settings.pkeys.size()) return Error::invalid;
    if (sets(qp_mask::path_mtu) && (!is_mtu(attributes.path_mtu) || attributes.path_mtu > port.settings.port_mtu))
        return Error::invalid;
    if (sets(qp_mask::path_mtu | qp_mask::send_psn) && qp->send.started != 0) return Error::busy;
    if (sets(qp_mask::address) && !qp->is_datagram()) {
        Route route;
        if (Verdict verdict = port.gids.make_route(attributes.address, route)) {
            port.diagnose(std::move(*verdict), fmt::format("QP {}", raw(qp->number)), "the change was refused");
            return Error::invalid;
        }
        connect(port, *qp, route);
    }

    qp->attributes = merged(qp->attributes, mask, attributes);
    qp->route.source_port = flow_port(qp->route.flow_label, qp->number, qp->attributes.destination_qp);
    if (sets(qp_mask::receive_psn)) qp->inbound.expected_psn = Psn{attributes.receive_psn};
    if (SendQueue& send = qp->send; sets(qp_mask::send_psn))
        send.unacked_psn = send.next_psn = send.unsent_psn = send.awaited_psn = send.timed_psn =
            attributes.send_psn & Psn::mask;
    if (sets(qp_mask::state))
        change_state(port, *qp, attributes.state,
                     sets(qp_mask::notify_when_drained) && attributes.notify_when_drained != 0);
    return Error::none;
}

QpAttributes Transport::query_qp(QpHandle handle) const {
    const QueuePair* qp = port_->find_qp(handle);
    if (qp == nullptr) return {};
    QpAttributes attributes = qp->attributes;
    attributes.current_state = attributes.state;
    attributes.send_psn = qp->send.unsent_psn & Psn::mask;
    attributes.receive_psn = qp->inbound.expected_psn.value();
    return attributes;
}

void Transport::destroy_qp(QpHandle handle) {
    if (QueuePair* qp = port_->find_qp(handle)) port_->destroy_qp(*qp);
}

Error Transport::attach_multicast(QpHandle handle, const Gid& group) {
    const QueuePair* qp = port_->find_qp(handle);
    if (qp == nullptr) return Error::not_found;
    if (qp->spec.type != QpType::ud || !is_multicast(group)) return Error::invalid;
    std::vector<QpHandle>& members = port_->groups[group];
    if (std::find(members.begin(), members.end(), handle) == members.end()) members.push_back(handle);
    return Error::none;
}

Error Transport::detach_multicast(QpHandle handle, const Gid& group) {
    const auto found = port_->groups.find(group);
    if (found == port_->groups.end() || std::erase(found->second, handle) == 0) return Error::invalid;
    if (found->second.empty()) port_->groups.erase(found);
    return Error::none;
}

Error Transport::create_flow(FlowHandle flow, const FlowRule& rule) {
    if (rule.targets.count == 0 || rule.targets.count > FlowTargets::most_qps) return Error::invalid;
    port_->flows.add(flow, rule);
    return Error::none;
}

void Transport::destroy_flow(FlowHandle flow) { port_->flows.remove(flow); }

} // namespace rnicsim::roce
