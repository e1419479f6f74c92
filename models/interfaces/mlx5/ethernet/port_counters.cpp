#include <rnicsim/interfaces/mlx5/ethernet/port_counters.hpp>

#include <rnicsim/roce/counters.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

using roce::Traffic;

Traffic operator-(Traffic all, Traffic part) { return {all.frames - part.frames, all.bytes - part.bytes}; }

/// One direction of the physical port. Its octets include the FCS.
struct WireTraffic {
    WireTraffic(Traffic all, const roce::FrameCounters::Direction& frames_only, std::uint64_t roce_multicast)
        : frames(all.frames), octets(all.bytes + all.frames * fcs_bytes),
          multicast(frames_only.multicast.frames + roce_multicast), broadcast(frames_only.broadcast.frames),
          unicast(frames - multicast - broadcast) {}

    std::uint64_t frames;
    std::uint64_t octets;
    std::uint64_t multicast;
    std::uint64_t broadcast;
    std::uint64_t unicast;
};

Traffic all_sent(const roce::Counters& counters) { return {counters.port_xmit_packets, counters.xmit_bytes}; }
Traffic all_received(const roce::Counters& counters) { return {counters.port_rcv_packets, counters.rcv_bytes}; }

} // namespace

void PortCounters::declare(CommandTable& table) {
    table.add({0x770, "QUERY_VPORT_COUNTER", 32, 528, std::bind_front(&PortCounters::query_vport, this)});
    table.add_register({0x5008, "PPCNT", 256, std::bind_front(&PortCounters::read_group, this)});
    table.add_capabilities(CapabilityPage::general, [](Bytes page) { mlx5::set(page, {0x181, 1}, 1); });
}

void PortCounters::query_vport(Message& message) const {
    require_own_vport(message);
    message.require_zero({0xc0, 1}, "clearing the port's counters");
    const roce::Counters& port = frame_port(hca_).port_counters();
    const auto& [sent, received, missed] = frame_port(hca_).frame_counters();
    // The transport does not count the bytes of RoCE's multicast apart, so they stand with the unicast ones.
    const Traffic multicast_in{port.multicast_rcv_packets};
    const Traffic multicast_out{port.multicast_xmit_packets};
    std::uint32_t offset = 0x80;
    for (const Traffic& traffic :
         {Traffic{port.port_rcv_errors + received.too_long}, Traffic{sent.too_long},
          all_received(port) - received.total() - multicast_in, all_sent(port) - sent.total() - multicast_out,
          multicast_in, multicast_out, received.broadcast, sent.broadcast, received.unicast, sent.unicast,
          received.multicast, sent.multicast}) {
        message.set({offset, 64}, traffic.frames);
        message.set({offset + 0x40, 64}, traffic.bytes);
        offset += 0x80;
    }
}

void PortCounters::read_group(Message& message) const {
    enum : std::uint8_t { ieee_802_3, rfc_2863, rfc_2819, per_priority = 0x10, physical = 0x12, infiniband = 0x20 };
    constexpr std::uint32_t start = 0x40;
    require_first_port(message);
    message.require_zero({0x20, 1}, "clearing the port's counters");
    const roce::Counters& port = frame_port(hca_).port_counters();
    const auto& [sent, received, missed] = frame_port(hca_).frame_counters();
    const WireTraffic in(all_received(port), received, port.multicast_rcv_packets);
    const WireTraffic out(all_sent(port), sent, port.multicast_xmit_packets);
    const auto put_all = [&](std::initializer_list<std::uint64_t> values) {
        std::uint32_t offset = start;
        for (const std::uint64_t value : values) message.set({std::exchange(offset, offset + 64), 64}, value);
    };
    const auto put_saturated = [&](Field field, std::uint64_t value) {
        message.set(field.at(start), std::min(value, (std::uint64_t{1} << field.width) - 1));
    };

    switch (const std::uint32_t group = message.get({0x1a, 6, "group"})) {
    case ieee_802_3:
        return put_all({out.frames, in.frames, 0, 0, out.octets, in.octets, out.multicast, out.broadcast, in.multicast,
                        in.broadcast, 0, 0, received.too_long});
    case rfc_2863:
        return put_all({in.octets, in.unicast, received.port_disabled, port.port_rcv_errors + received.too_long, 0,
                        out.octets, out.unicast, sent.port_disabled, sent.too_long, in.multicast, in.broadcast,
                        out.multicast, out.broadcast});
    case rfc_2819:
        return put_all(
            {received.port_disabled, in.octets, in.frames, in.broadcast, in.multicast, 0, 0, received.too_long});
    case per_priority: return; // the transport does not count by priority, but drivers read it unasked
    case physical: return put_saturated({0x600, 32}, port.link_downed);
    case infiniband:
        put_saturated({0x18, 8}, port.link_downed);
        put_saturated({0x20, 16}, port.port_rcv_errors);
        put_saturated({0x50, 16}, sent.port_disabled + sent.too_long);
        return put_saturated({0x68, 8}, port.port_rcv_constraint_errors);
    default: refuse(Error::invalid, "feature-not-offered", "the port has no group {:#x} of counters", group);
    }
}

} // namespace rnicsim::interfaces::hca::ethernet
