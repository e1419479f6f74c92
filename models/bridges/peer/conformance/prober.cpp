#include <rnicsim/conformance/prober.hpp>

#include <rnicsim/support/quantities.hpp>

namespace rnicsim::conformance {
namespace {

using roce::Operation;
using roce::PacketKind;

std::string name_of_answer(const roce::Packet& packet) {
    const std::string_view name = packet.info().kind == PacketKind::ack ? name_of(packet.syndrome) : packet.info().name;
    return fmt::format("{} for PSN {}", name, packet.psn.value());
}

bool is_bare_ack(const roce::Packet& packet) {
    return packet.info().kind == PacketKind::ack && is_ack(packet.syndrome);
}

} // namespace

// SEND and WRITE list their opcodes alike: first, middle, last, the same with immediate data, only, and the same.
Prober::Packets Prober::segment(Operation first, std::uint32_t bytes, std::optional<std::uint32_t> immediate) {
    ConstBytes rest = payloads_.emplace_back(trial_.random_bytes(trial_.length(bytes)));
    Packets packets;
    do {
        const bool is_last = rest.size() <= pair.connection.mtu;
        const int place = is_last ? (packets.empty() ? 4 : 2) + (immediate ? 1 : 0) : packets.empty() ? 0 : 1;
        roce::Packet& packet =
            packets.emplace_back(trial_.packet(pair, static_cast<Operation>(raw(first) + place), psn));
        packet.payload = rest.first(is_last ? rest.size() : pair.connection.mtu);
        packet.ack_requested = is_last;
        packet.immediate = immediate.value_or(0);
        rest = rest.subspan(packet.payload.size());
        psn += 1;
    } while (!rest.empty());
    return packets;
}

Prober::Packets Prober::message(std::uint32_t bytes, std::optional<std::uint32_t> immediate) {
    return segment(Operation::send_first, bytes, immediate);
}

Prober::Packets Prober::write(std::uint32_t offset, std::uint32_t bytes, std::optional<std::uint32_t> immediate) {
    Packets packets = segment(Operation::write_first, bytes, immediate);
    packets[0].remote_address = pair.design.address + offset;
    packets[0].remote_key = pair.design.key;
    packets[0].dma_length = trial_.length(bytes);
    return packets;
}

roce::Packet Prober::read(std::uint32_t offset, std::uint32_t bytes) {
    roce::Packet packet = trial_.packet(pair, Operation::read_request, psn);
    packet.ack_requested = true;
    packet.remote_address = pair.design.address + offset;
    packet.remote_key = pair.design.key;
    packet.dma_length = trial_.length(bytes);
    psn += check::packets_in(bytes, pair.connection.mtu);
    return packet;
}

roce::Packet Prober::atomic(Operation operation, std::uint32_t offset, std::uint64_t swap_or_add,
                            std::uint64_t compare) {
    roce::Packet packet = read(offset, 0);
    packet.opcode = opcode_of(roce::Service::rc, operation);
    packet.swap_or_add = swap_or_add;
    packet.compare = compare;
    return packet;
}

void Prober::send(std::span<const roce::Packet> packets) {
    for (const roce::Packet& packet : packets) trial_.send(packet);
}

void Prober::expect_stored(const Packets& packets, std::optional<std::uint32_t> offset) {
    auto to = pair.memory.begin() + offset.value_or(packets[0].remote_address - pair.design.address);
    for (const roce::Packet& packet : packets) to = std::ranges::copy(packet.payload, to).out;
}

roce::Packet Prober::carry_out(const Packets& write) {
    send(write);
    expect_stored(write);
    return expect_ack(write.back().psn);
}

void Prober::post_receive(std::uint64_t id, std::uint32_t offset, std::uint32_t bytes) {
    trial_.design.post_receive(pair.design.qp, {.id = id, .address = pair.design.address + offset, .length = bytes});
    trial_.settle();
}

const roce::Packet* Prober::next_answer(roce::Psn least) {
    passed_over_.reset();
    while (const Seen* seen = trial_.next(pair)) {
        if (!seen->packet) continue;
        if (!is_bare_ack(*seen->packet) || !seen->packet->psn.before(least)) return &*seen->packet;
        passed_over_ = seen->packet->psn;
    }
    return nullptr;
}

const roce::Packet& Prober::answer(roce::Psn psn, const std::string& wanted) {
    const roce::Packet* packet = next_answer(psn);
    if (packet == nullptr)
        throw Failure(fmt::format("no {} for PSN {} has come within the patience of {}{}", wanted, psn.value(),
                                  format_duration(trial_.offer.patience),
                                  passed_over_ ? fmt::format(", only an ACK for PSN {}", passed_over_->value()) : ""));
    require(packet->psn == psn, "{} has come in place of {} for PSN {}", name_of_answer(*packet), wanted, psn.value());
    return *packet;
}

roce::Packet Prober::expect_ack(roce::Psn of) {
    const roce::Packet& packet = answer(of, "ACK");
    require(is_bare_ack(packet), "{} has come in place of ACK", name_of_answer(packet));
    return packet;
}

roce::Packet Prober::expect_nak(roce::Psn of, std::initializer_list<roce::Syndrome> allowed) {
    const std::string wanted(name_of(*allowed.begin()));
    const roce::Packet& packet = answer(of, wanted);
    const auto is_it = [&](roce::Syndrome syndrome) { return name_of(syndrome) == name_of(packet.syndrome); };
    require(packet.info().kind == PacketKind::ack && std::ranges::any_of(allowed, is_it), "{} has come in place of {}",
            name_of_answer(packet), wanted);
    return packet;
}

void Prober::expect_data(const roce::Packet& read, bool resumes) {
    const std::uint32_t mtu = pair.connection.mtu;
    ConstBytes rest = ConstBytes(pair.memory).subspan(read.remote_address - pair.design.address, read.dma_length);
    for (std::uint32_t index = 0; index == 0 || !rest.empty(); ++index) {
        const bool is_last = rest.size() <= mtu;
        const Operation operation = index == 0
                                        ? (is_last ? Operation::read_response_only : Operation::read_response_first)
                                        : (is_last ? Operation::read_response_last : Operation::read_response_middle);
        const std::string wanted(info_of(opcode_of(roce::Service::rc, operation)).name);
        const roce::Packet& packet = answer(read.psn + index, wanted);
        const Operation continued = is_last ? Operation::read_response_last : Operation::read_response_middle;
        require(operation_of(packet.opcode) == operation || (resumes && operation_of(packet.opcode) == continued),
                "{} has come in place of {}", name_of_answer(packet), wanted);
        const ConstBytes part = rest.first(is_last ? rest.size() : mtu);
        require(packet.payload.size() == part.size(), "{} has {} bytes, not {}", name_of_answer(packet),
                packet.payload.size(), part.size());
        require(std::ranges::equal(packet.payload, part), "{} has other data than the region", name_of_answer(packet));
        rest = rest.subspan(part.size());
    }
}

std::uint64_t Prober::expect_original(const roce::Packet& atomic) {
    const roce::Packet& packet = answer(atomic.psn, "ATOMIC_ACKNOWLEDGE");
    require(packet.info().kind == PacketKind::atomic_ack, "{} has come in place of ATOMIC_ACKNOWLEDGE",
            name_of_answer(packet));
    return packet.original;
}

void Prober::expect_silence(roce::Psn first, std::string_view cause) {
    if (const roce::Packet* packet = next_answer(first))
        throw Failure(fmt::format("{} has come, though {}", name_of_answer(*packet), cause));
}

} // namespace rnicsim::conformance
