#include <rnicsim/roce/frame_receiver.hpp>

#include <rnicsim/roce/frame_offloads.hpp>
#include <rnicsim/roce/receive_consumer.hpp>
#include <rnicsim/roce/wire.hpp>

namespace rnicsim::roce {

bool FrameReceiver::admit(ConstBytes frame, QpHandle sender, Packet& packet) {
    const bool by_rules = steering() == nullptr;
    const std::optional<QpHandle> target = by_rules ? port_.flows.steer(frame) : admit_by_steering(frame, sender);
    const QueuePair* taker = target ? port_.qps.find(*target) : nullptr;
    if (by_rules && taker == nullptr) ++port_.counters.rx_roce_discards;
    if (taker == nullptr) return false;
    if (by_rules) port_.counters.count_received(frame);
    packet = {.opcode = opcode_of(Service::ud, Operation::send_only),
              .is_raw = true,
              .destination_qp = taker->number,
              .source_qp = QpNumber{raw(sender)},
              .payload = frame};
    return true;
}

std::optional<QpHandle> FrameReceiver::admit_by_steering(ConstBytes frame, QpHandle sender) {
    if (frame.size() < wire::ethernet_bytes) {
        ++port_.counters.port_rcv_errors;
        return std::nullopt;
    }
    if (!port_.frames.pass_received(frame)) return std::nullopt;
    port_.counters.count_received(frame);
    std::vector<FrameDelivery> takers;
    steering()->steer(frame, find_headers(frame), sender, takers);
    return takers.empty() ? std::nullopt : std::optional(takers.front().qp);
}

std::vector<FrameDelivery> FrameReceiver::takers_of(const Packet& packet, const FrameHeaders& headers) const {
    std::vector<FrameDelivery> takers;
    if (steering() == nullptr) {
        if (const QueuePair* qp = port_.qps.find(packet.destination_qp)) takers.push_back({qp->spec.handle});
    } else if (packet.payload.size() <= port_.frames.controls().longest_frame) {
        steering()->steer(packet.payload, headers, QpHandle{raw(packet.source_qp)}, takers);
    }
    std::erase_if(takers, [this](const FrameDelivery& delivery) {
        const QueuePair* qp = port_.qps.find(delivery.qp);
        return qp == nullptr || !qp->is_raw() || !qp->can_receive();
    });
    return takers;
}

void FrameReceiver::prerequisites(const Packet& packet, Prerequisites& needs) const {
    for (const FrameDelivery& delivery : takers_of(packet, find_headers(packet.payload)))
        ReceiveConsumer{port_, *port_.qps.find(delivery.qp)}.prerequisites(packet, needs);
}

void FrameReceiver::receive(const Packet& packet) {
    const FrameHeaders headers = find_headers(packet.payload);
    const std::vector<FrameDelivery> takers = takers_of(packet, headers);
    if (takers.empty() && steering() == nullptr) ++port_.counters.rx_roce_discards;
    for (const FrameDelivery& delivery : takers) deliver(packet, headers, delivery);
}

void FrameReceiver::deliver(const Packet& packet, const FrameHeaders& headers, const FrameDelivery& delivery) {
    ReceiveConsumer receives{port_, *port_.qps.find(delivery.qp)};
    if (!receives.take()) return port_.frames.count_miss(delivery.qp);
    const ConstBytes frame = packet.payload;
    const std::size_t stripped =
        delivery.strips_vlan && headers.tag_type == wire::ethertype_vlan ? wire::vlan_bytes : 0;
    const std::size_t length = frame.size() - stripped;
    const std::size_t before = stripped != 0 ? 2 * sizeof(MacAddress) : length;
    if (!receives.deliver(packet, 0, frame.first(before), length)) return;
    if (stripped != 0 && !receives.deliver(packet, before, frame.subspan(before + stripped), length)) return;

    Completion completion{.length = static_cast<std::uint32_t>(length)};
    if (steering() != nullptr) {
        FrameReport report = inspect_frame(frame, headers, wire::ethernet_bytes + stripped);
        report.hash = delivery.hash;
        report.tag = delivery.tag;
        attach(completion, report);
    }
    if (stripped != 0) {
        completion.flags |= completion_flags::has_vlan;
        completion.vlan = headers.tag & 0x1fff;
        completion.service_level = headers.tag >> 13;
    }
    receives.complete(completion);
}

} // namespace rnicsim::roce
