#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/rules.hpp>

namespace rnicsim::check {
namespace {

namespace trait = roce::trait;

void check_payload(std::uint64_t frame, const roce::Packet& packet, Findings& findings) {
    const roce::OpcodeInfo& info = packet.info();
    const std::size_t bytes = packet.payload.size();
    if (!info.has(trait::payload)) {
        if (bytes != 0)
            findings.add(frame, rules::payload_unexpected, "{} carries {} bytes", name_of(packet.opcode), bytes);
    } else if (info.has(trait::last) ? bytes > largest_mtu || (bytes == 0 && !info.has(trait::first))
                                     : !is_path_mtu(bytes)) {
        findings.add(frame, rules::payload_size, "{} carries {} bytes", name_of(packet.opcode), bytes);
    }
}

void check_destination(std::uint64_t frame, const roce::Packet& packet, Findings& findings) {
    constexpr std::uint32_t gsi_qkey = 0x80010000;
    constexpr std::size_t management_datagram_bytes = 256;
    const bool is_datagram = service_of(packet.opcode) == roce::Service::ud;
    const QpNumber qp = packet.destination_qp;
    if ((packet.pkey & 0x7fff) == 0 && packet.opcode != roce::PacketOpcode::cnp)
        findings.add(frame, rules::pkey_invalid, "the P_Key is {:#06x}", packet.pkey);
    if (qp == QpNumber{0} || (qp == gsi_qp_number && !is_datagram))
        findings.add(frame, rules::qp_reserved, "{} goes to QP {}", name_of(packet.opcode), raw(qp));
    else if (qp == gsi_qp_number && (packet.qkey != gsi_qkey || packet.payload.size() != management_datagram_bytes))
        findings.add(frame, rules::gsi_datagram, "{} bytes with Q_Key {:#x}; QP 1 takes {} with {:#x}",
                     packet.payload.size(), packet.qkey, management_datagram_bytes, gsi_qkey);
    const bool to_group = is_multicast(packet.route.destination);
    if (to_group != (qp == multicast_qp_number) || (to_group && !is_datagram))
        findings.add(frame, rules::multicast, "{} goes to {}, QP {:#x}", name_of(packet.opcode),
                     roce::format_gid(packet.route.destination), raw(qp));
}

void check_extensions(std::uint64_t frame, const roce::Packet& packet, Findings& findings) {
    const roce::OpcodeInfo& info = packet.info();
    if (info.has(trait::atomic_eth) && packet.remote_address % 8 != 0)
        findings.add(frame, rules::atomic_alignment, "the address is {:#x}", packet.remote_address);
    if (info.has(trait::reth) && packet.dma_length > 1U << 31)
        findings.add(frame, rules::message_length, "{} announces {} bytes", name_of(packet.opcode), packet.dma_length);
    if (info.has(trait::aeth) && !is_ack(packet.syndrome) &&
        (info.kind != roce::PacketKind::ack || name_of(packet.syndrome) == "RESERVED"))
        findings.add(frame, rules::syndrome, "{} carries syndrome {:#04x} ({})", name_of(packet.opcode),
                     raw(packet.syndrome), name_of(packet.syndrome));
}

} // namespace

void check_packet(std::uint64_t frame, const roce::Packet& packet, Findings& findings) {
    const roce::OpcodeInfo& info = packet.info();
    check_payload(frame, packet, findings);
    check_destination(frame, packet, findings);
    check_extensions(frame, packet, findings);
    const bool completes_receive =
        info.has(trait::last) && (info.kind == roce::PacketKind::send || info.has(trait::immediate));
    if (packet.solicited && info.is_request() && !completes_receive)
        findings.add(frame, rules::solicited_bit, "{} has the solicited bit", name_of(packet.opcode));
}

} // namespace rnicsim::check
