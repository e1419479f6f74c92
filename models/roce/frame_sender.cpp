#include <rnicsim/roce/frame_sender.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/frame_offloads.hpp>
#include <rnicsim/roce/wire.hpp>

namespace rnicsim::roce {
namespace {

constexpr std::size_t shortest_wire_frame = 60;
constexpr std::size_t mac_address_bytes = 2 * sizeof(MacAddress);

std::size_t inserted_bytes(const FrameOffloads& offloads) {
    return offloads.has(FrameOffloads::insert_vlan) ? wire::vlan_bytes : 0;
}

ConstBytes inline_part(const SendWork& work) {
    return work.has(send_flags::inline_data | send_flags::inline_prefix) ? work.extras->inline_data : ConstBytes{};
}

Verdict check_large_send(const SendRequest& request, std::uint64_t length) {
    const bool has_inline = (request.flags & (send_flags::inline_data | send_flags::inline_prefix)) != 0;
    const ConstBytes header = has_inline ? request.inline_data : ConstBytes{};
    const FrameHeaders headers = find_headers(header);
    if (!headers.has_ports() || headers.is_fragment || headers.payload_at != header.size())
        return violation("message-length",
                         "a large send's {} inline bytes are not just the headers of a TCP or UDP packet",
                         header.size());
    const std::size_t most =
        max_frame_bytes - std::min(max_frame_bytes, header.size() + inserted_bytes(request.offloads));
    if (request.offloads.segment_size == 0 || request.offloads.segment_size > most)
        return violation("message-length", "segments behind these headers have 1 to {} bytes, not {}", most,
                         request.offloads.segment_size);
    if (length > max_large_send_bytes)
        return violation("message-length", "{} bytes exceed the longest large send, {}", length, max_large_send_bytes);
    return {};
}

} // namespace

Verdict FrameSender::check(const SendRequest& request, std::uint64_t length) {
    if (request.offloads.has(FrameOffloads::segmentation)) return check_large_send(request, length);
    const std::size_t most = max_frame_bytes - inserted_bytes(request.offloads);
    if (length >= wire::ethernet_bytes && length <= most) return {};
    return violation("message-length", "a frame has {} to {} bytes, not {}", wire::ethernet_bytes, most, length);
}

std::uint32_t FrameSender::frames_for(const SendWork& work) {
    const FrameOffloads& offloads = work.extras->offloads;
    if (!offloads.has(FrameOffloads::segmentation)) return 1;
    return std::max<std::uint32_t>(1,
                                   divide_rounding_up(work.length - inline_part(work).size(), offloads.segment_size));
}

Verdict FrameSender::build(const QueuePair& qp, const SendWork& work, std::uint32_t index,
                           OutgoingPacket& packet) const {
    const FrameOffloads& offloads = work.extras->offloads;
    const ConstBytes head = inline_part(work);
    const std::size_t offset = std::size_t{index} * offloads.segment_size;
    const std::size_t left = work.length - head.size() - offset;
    const std::size_t bytes =
        offloads.has(FrameOffloads::segmentation) ? std::min<std::size_t>(left, offloads.segment_size) : left;

    packet.gather.clear();
    if (Verdict verdict = port_.keys.walk(work.sges.view(), offset, bytes, qp.spec.pd, 0,
                                          [&](const Placement& piece) { PortContext::gather(packet, piece); }))
        return verdict;
    // A tag to insert gets its room in front, from where finish() moves the addresses.
    packet.payload_offset = inserted_bytes(offloads);
    packet.inline_bytes = head.size();
    const std::size_t size = packet.payload_offset + head.size() + bytes;
    packet.frame = packet.frame.first(offloads.has(FrameOffloads::pad) ? std::max(size, shortest_wire_frame) : size);
    std::ranges::copy(head, packet.frame.subspan(packet.payload_offset).begin());
    std::ranges::fill(packet.frame.subspan(size), 0);
    packet.header.is_raw = true;
    packet.header.payload = packet.frame;
    packet.segment = {offloads, index, static_cast<std::uint16_t>(size), bytes == left};
    packet.qp = qp.spec.handle;
    packet.may_overtake = false;
    return {};
}

void FrameSender::finish(OutgoingPacket& packet) {
    const auto& [offloads, index, size, last] = packet.segment;
    const Bytes frame = packet.frame.first(size);
    if (offloads.has(FrameOffloads::insert_vlan)) {
        std::memmove(frame.data(), &frame[wire::vlan_bytes], mac_address_bytes);
        std::uint8_t* tag = &frame[mac_address_bytes];
        wire::put<std::uint16_t>(tag, offloads.has(FrameOffloads::service_vlan) ? wire::ethertype_outer_vlan
                                                                                : wire::ethertype_vlan);
        wire::put<std::uint16_t>(tag, offloads.vlan_tag);
    }
    FrameHeaders headers = find_headers(frame);
    // No segment could keep the checksums that it has copied.
    constexpr std::uint8_t both = FrameOffloads::ip_checksum | FrameOffloads::transport_checksum;
    const bool is_segment = offloads.has(FrameOffloads::segmentation);
    if (is_segment) number_segment(frame, headers, index, offloads.segment_size, last);
    set_checksums(frame, headers, is_segment ? both : offloads.flags);

    packet.header.payload = packet.frame;
    packet.to_wire = !same(load<MacAddress>(frame.data()), port_.settings.mac);
    FrameSteering* steering = port_.frames.controls().steering;
    if (steering == nullptr) {
        packet.to_self = port_.flows.steer(packet.frame).value_or(packet.qp) != packet.qp;
    } else if (port_.frames.pass_sent(packet.frame)) {
        std::vector<FrameDelivery> takers;
        steering->steer(packet.frame, find_headers(packet.frame), packet.qp, takers);
        packet.to_self = !takers.empty();
    } else {
        packet.to_wire = packet.to_self = false;
        return;
    }
    port_.counters.count_sent(packet.frame);
}

} // namespace rnicsim::roce
