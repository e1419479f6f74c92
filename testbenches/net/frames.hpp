#pragma once

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/net/link.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/roce/packet.hpp>
#include <support/bench.hpp>
#include <support/endpoints.hpp>

namespace rnicsim::net {

inline MacAddress station_address(unsigned number) { return {2, 0, 0, 0, 0, static_cast<std::uint8_t>(number + 1)}; }

struct FrameSpec {
    unsigned from = 0;
    unsigned to = 1;
    std::uint32_t psn = 0;
    std::size_t payload = 1168; ///< makes 1250 bytes on the wire: 100 ns at 100 Gb/s
    roce::Operation operation = roce::Operation::send_only;
    std::uint32_t qp = 5;
    std::uint8_t traffic_class = 0;
    std::uint16_t source_port = 0xc000;
};

inline std::vector<std::uint8_t> frame_of(const FrameSpec& spec) {
    const std::vector<std::uint8_t> payload(spec.payload, 0x5a);
    roce::Packet packet;
    packet.route = {.source = ipv4_gid(0x0a000001 + spec.from),
                    .destination = ipv4_gid(0x0a000001 + spec.to),
                    .source_mac = station_address(spec.from),
                    .destination_mac = station_address(spec.to),
                    .source_port = spec.source_port,
                    .traffic_class = spec.traffic_class};
    packet.opcode = roce::opcode_of(roce::Service::rc, spec.operation);
    packet.destination_qp = QpNumber{spec.qp};
    packet.psn = roce::Psn{spec.psn};
    packet.payload = payload;
    std::vector<std::uint8_t> frame(4400);
    frame.resize(roce::build_frame(packet, frame).size());
    return frame;
}

inline roce::Packet packet_in(const bench::Access& access) {
    roce::Packet packet;
    EXPECT_EQ(roce::parse_frame(access.data, packet), roce::FrameFault::none);
    return packet;
}

inline std::vector<std::uint32_t> psns_of(const std::vector<bench::Access>& frames) {
    std::vector<std::uint32_t> psns(frames.size());
    for (std::size_t i = 0; i < frames.size(); ++i) psns[i] = packet_in(frames[i]).psn.value();
    return psns;
}

inline std::vector<std::uint32_t> counting_to(std::uint32_t count) {
    std::vector<std::uint32_t> numbers(count);
    for (std::uint32_t i = 0; i < count; ++i) numbers[i] = i;
    return numbers;
}

/// A MAC with a bench in place of its engine.
struct Station : Module {
    Mac mac;
    bench::Initiator sender{"sender"};
    bench::Target receiver{"receiver"};

    explicit Station(const sc_core::sc_module_name& name, const Mac::Parameters& parameters = {})
        : Module(name), mac("mac", parameters) {
        sender.socket.bind(mac.from_engine);
        mac.to_engine.bind(receiver.socket);
    }

    /// Sends frames with consecutive sequence numbers.
    void send(FrameSpec spec, unsigned count = 1) {
        for (; count > 0; --count, ++spec.psn) sender.post_write(0, frame_of(spec));
    }
    std::vector<std::uint32_t> received() const { return psns_of(receiver.requests); }
};

} // namespace rnicsim::net
