#include <rnicsim/verbs/gsi_qp.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/packet.hpp>
#include <rnicsim/verbs/errors.hpp>

namespace rnicsim::verbs {
namespace {

using Fate = QueueListener::DatagramFate;

NetworkType network_under(const GidEntry& own) {
    return own.type == GidType::roce_v1 ? NetworkType::roce_v1
           : is_ipv4(own.gid)           ? NetworkType::ipv4
                                        : NetworkType::ipv6;
}

/// The datagram behind the network header that it would have come with. An IPv4 one takes the last 20 of the 40 bytes.
std::array<std::uint8_t, roce::grh_bytes + mad_bytes> as_received(const ManagementDatagram& datagram,
                                                                  NetworkType network) {
    roce::Packet packet{.route = {.source = datagram.source,
                                  .destination = datagram.destination,
                                  .flow_label = datagram.flow_label & 0xfffff,
                                  .network = network,
                                  .traffic_class = datagram.traffic_class,
                                  .hop_limit = datagram.hop_limit},
                        .opcode = roce::opcode_of(roce::Service::ud, roce::Operation::send_only)};
    std::array<std::uint8_t, 2 * mad_bytes> frame{};
    roce::build_headers(packet, mad_bytes, frame);
    std::array<std::uint8_t, roce::grh_bytes + mad_bytes> message{};
    std::ranges::copy(packet.network_header, &message[roce::grh_bytes - packet.network_header.size()]);
    std::ranges::copy(datagram.bytes, &message[roce::grh_bytes]);
    return message;
}

} // namespace

GsiQp::GsiQp(QueueContext& context, const roce::QpSpec& spec, Domain pd) : QueuePair(context, spec, pd) {
    require_offered(spec.srq == no_srq, "an SRQ for QP 1");
    context.port.datagrams.join(*this);
}

GsiQp::~GsiQp() { context().port.datagrams.leave(*this); }

void GsiQp::start(Send& send, Status& status_if_refused) {
    if (send.opcode == Opcode::no_operation) {
        send.result = Status::success;
        return;
    }
    require_offered(!send.is_local(), "UMRs");
    const Datagram& target = send.extras->datagram;
    const AddressVector& vector = target.address;
    const GidEntry& source = context().gids.source_of(vector);
    status_if_refused = Status::local_protection_error;
    const std::vector<std::uint8_t> bytes = copy_of(send);
    send.result = Status::success;

    // As on a wire, one that cannot be delivered is lost without a word to its sender.
    bool sent = false;
    if (bytes.size() == mad_bytes && target.destination_qp == gsi_qp_number) {
        ManagementDatagram datagram{source.gid,        vector.destination,      source.type,
                                    vector.flow_label, attributes().pkey_index, vector.traffic_class,
                                    vector.hop_limit,  vector.service_level};
        std::ranges::copy(bytes, datagram.bytes.begin());
        sent = context().port.datagrams.send(datagram, [&] { return context().gids.real_path(vector); });
    }
    context().listener.count(sent ? Fate::sent : Fate::dropped);
}

bool GsiQp::take(const ManagementDatagram& datagram, Time at) {
    const GidEntry* own = context().gids.find(datagram.destination, datagram.type);
    if (own == nullptr) return false;
    auto& requests = receives().all();
    const auto next = std::ranges::find_if(requests, [](const auto& entry) { return !entry.second.done; });
    const bool has_room = next != requests.end() && attributes().state >= QpState::rtr;
    context().listener.count(has_room ? Fate::received : Fate::dropped);
    if (!has_room) return true;
    fill(next->second, datagram, *own);
    context().listener.attend_to(spec().handle, at);
    return true;
}

void GsiQp::fill(Receive& request, const ManagementDatagram& datagram, const GidEntry& own) {
    const NetworkType network = network_under(own);
    const auto message = as_received(datagram, network);
    Status status = request.completion.status;
    try {
        if (status == Status::success) {
            std::uint64_t room = 0;
            for (const Sge& sge : request.sges) room += sge.length;
            status = Status::local_length_error;
            device::require(room >= message.size(), "receive-length",
                            "a message of {} bytes, with the 40 of its network header, met a buffer of {}",
                            message.size(), room);
            status = Status::local_protection_error;
            context().regions.scatter(request.sges, pd().handle, message);
            status = Status::success;
        }
    } catch (const device::Refusal& refusal) {
        request.cause = refusal;
    }
    if (status != Status::success) return receives().fail(request, status, number());

    request.done = true;
    Completion& completion = request.completion;
    completion.length = message.size();
    completion.source_qp = gsi_qp_number;
    completion.pkey_index = datagram.pkey_index;
    completion.network = network;
    completion.service_level = datagram.service_level;
    completion.flags = completion_flags::has_grh | (own.vlan != no_vlan ? completion_flags::has_vlan : 0);
    if (own.vlan != no_vlan) completion.vlan = own.vlan;
}

} // namespace rnicsim::verbs
