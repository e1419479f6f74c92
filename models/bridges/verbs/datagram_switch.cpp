#include <rnicsim/verbs/datagram_switch.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/device/refusal.hpp>
#include <rnicsim/roce/packet.hpp>

namespace rnicsim::verbs {
namespace {

constexpr std::uint8_t connection_manager_version = 2;

} // namespace

DatagramSwitch::~DatagramSwitch() {
    if (agent_) event_loop_.unwatch(agent_->descriptor());
}

void DatagramSwitch::claim_port() {
    if (std::exchange(claimed_, true)) return;
    try {
        agent_.emplace(port_, UMAD_CLASS_CM, connection_manager_version, MadAgent::Hears::all_sends);
    } catch (const std::runtime_error& error) {
        return port_.warn_once(fmt::format(
            "rdma_cm will reach no real peer, because its management datagrams cannot pass: {}", error.what()));
    }
    event_loop_.watch(agent_->descriptor(), [this] { receive(); });
}

void DatagramSwitch::join(Member& member) {
    claim_port();
    members_.push_back(&member);
}

bool DatagramSwitch::deliver(const ManagementDatagram& datagram, Time at) {
    return std::ranges::any_of(members_, [&](Member* member) { return member->take(datagram, at); });
}

bool DatagramSwitch::send(const ManagementDatagram& datagram, const std::function<ibv_ah_attr()>& real_path) {
    if (addresses_.is_bound(datagram.destination)) return deliver(datagram, now());
    // Any other class would let a guest manage the real fabric.
    const auto header = load<umad_hdr>(datagram.bytes.data());
    if (header.mgmt_class != UMAD_CLASS_CM || header.method != UMAD_METHOD_SEND) {
        port_.warn_once("management datagrams other than the connection manager's are dropped");
        return false;
    }
    // The datagram names its sender's GID, to which the peer would then send its data.
    if (!addresses_.check_reachable(datagram.source) || !agent_) return false;

    Mad mad{.bytes = datagram.bytes};
    ibv_ah_attr path{};
    try {
        path = real_path();
    } catch (const device::Refusal& refusal) {
        port_.warn_once(fmt::format("a management datagram is dropped: {}", refusal.what()));
        return false;
    }
    mad.address.lid = big_endian(path.dlid);
    mad.address.sl = path.sl;
    mad.address.grh_present = 1;
    mad.address.gid_index = path.grh.sgid_index;
    mad.address.hop_limit = path.grh.hop_limit;
    mad.address.traffic_class = path.grh.traffic_class;
    mad.address.flow_label = big_endian(path.grh.flow_label);
    mad.address.pkey_index = datagram.pkey_index;
    store(mad.address.gid, path.grh.dgid);
    const int error = agent_->send(mad);
    if (error != 0) {
        port_.warn_once(fmt::format("a management datagram to {} cannot be sent: {}",
                                    roce::format_gid(datagram.destination), std::strerror(error)));
    }
    return error == 0;
}

void DatagramSwitch::receive() {
    const std::optional<Mad> mad = agent_->receive(0);
    if (!mad) {
        if (errno == EIO || errno == ENODEV) event_loop_.unwatch(agent_->descriptor()); // the device has gone
        return;
    }
    const ib_mad_addr_t& address = mad->address;
    const bool global = address.grh_present != 0;
    const ibv_gid_entry* own = addresses_.at(global ? address.gid_index : 0);
    if (own == nullptr) return;
    ManagementDatagram datagram{.source = load<Gid>(address.gid),
                                .destination = gid_in(*own),
                                .type = own->gid_type == IBV_GID_TYPE_ROCE_V1 ? GidType::roce_v1 : GidType::roce_v2,
                                .flow_label = big_endian(address.flow_label),
                                .pkey_index = address.pkey_index,
                                .traffic_class = address.traffic_class,
                                .hop_limit = address.hop_limit,
                                .service_level = address.sl,
                                .bytes = mad->bytes};
    try {
        if (!global) datagram.source = paths_.to_lid(datagram.destination, big_endian(address.lid)).destination;
    } catch (const device::Refusal& refusal) {
        return port_.warn_once(fmt::format("a management datagram is dropped: {}", refusal.what()));
    }
    if (deliver(datagram, event_loop_.arrival())) return;
    port_.warn_once(fmt::format("management datagrams to {} are dropped, because no simulated host has that address",
                                roce::format_gid(datagram.destination)));
}

} // namespace rnicsim::verbs
