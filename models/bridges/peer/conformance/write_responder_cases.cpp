/// The design as the responder to WRITEs, by which its sequencing and its checks are tested too.
#include <rnicsim/conformance/prober.hpp>

namespace rnicsim::conformance {
namespace write_responder {
namespace {

using roce::Psn;
using roce::Syndrome;

void one_packet(Trial& trial) {
    Prober prober(trial);
    const roce::Packet ack = prober.carry_out(prober.write(0, 64));
    require(ack.message_number == 1, "the first message's ACK has the MSN {}, not 1", ack.message_number);
}

void no_bytes(Trial& trial) {
    Prober prober(trial);
    prober.carry_out(prober.write(0, 0));
    prober.carry_out(prober.write(0, 8));
}

void unstored_padding(Trial& trial) {
    Prober prober(trial);
    for (std::uint32_t bytes = 1; bytes <= 9; ++bytes) {
        prober.carry_out(prober.write(trial.offset(bytes * 7), bytes));
        trial.expect_memory(prober.pair);
    }
}

void boundaries(Trial& trial) {
    for (const std::uint16_t mtu : trial.offer.mtus) {
        Prober prober(trial, trial.usual(mtu));
        for (const std::uint32_t bytes : Trial::boundaries(mtu)) {
            prober.carry_out(prober.write(trial.offset(bytes % 5), bytes));
            trial.expect_memory(prober.pair);
        }
        trial.close();
    }
}

void message_numbers(Trial& trial) {
    Prober prober(trial);
    const std::uint32_t mtu = prober.pair.connection.mtu;
    std::uint32_t messages = 0;
    for (const std::uint32_t bytes : {8U, 3 * mtu, mtu, mtu + 4}) {
        const std::uint32_t msn = prober.carry_out(prober.write(0, bytes)).message_number;
        ++messages;
        require(msn == messages, "the MSN is {} after {} messages", msn, messages);
    }
}

void ack_in_mid_message(Trial& trial) {
    Prober prober(trial);
    Prober::Packets write = prober.write(0, 3 * prober.pair.connection.mtu);
    write[1].ack_requested = true;
    prober.send(std::span(write).first(2));
    prober.expect_ack(write[1].psn);
    prober.send(write[2]);
    prober.expect_stored(write);
    prober.expect_ack(write[2].psn);
}

void burst(Trial& trial) {
    constexpr std::uint32_t count = 16;
    Prober prober(trial);
    for (std::uint32_t index = 0; index < count; ++index) {
        Prober::Packets write = prober.write(trial.offset(index * 4), 40 + index);
        write[0].ack_requested = index % 2 == 1;
        prober.send(write);
        prober.expect_stored(write);
    }
    prober.expect_ack(prober.psn - 1);
}

void turns_of_two_qps(Trial& trial) {
    Prober one(trial);
    Prober other(trial);
    const Prober::Packets first = one.write(0, 2 * one.pair.connection.mtu + 8);
    const Prober::Packets second = other.write(trial.offset(16), 3 * other.pair.connection.mtu);
    for (std::size_t index = 0; index < first.size(); ++index) {
        one.send(first[index]);
        other.send(second[index]);
    }
    one.expect_stored(first);
    other.expect_stored(second);
    one.expect_ack(first.back().psn);
    other.expect_ack(second.back().psn);
}

Connection wrapping_after(Trial& trial, std::uint32_t packets) {
    Connection connection = trial.usual();
    connection.receive_psn = Psn::mask + 1 - packets;
    return connection;
}

void wrap(Trial& trial) {
    Prober prober(trial, wrapping_after(trial, 2));
    prober.carry_out(prober.write(0, 4 * prober.pair.connection.mtu));
    prober.carry_out(prober.write(0, 8));
}

/// Leaves a WRITE out, sends `later` ones, and goes back.
void bridge_a_gap(Trial& trial, Prober& prober, int later) {
    std::vector<Prober::Packets> writes;
    for (int index = 0; index <= later; ++index) writes.push_back(prober.write(trial.offset(index * 8), 32));
    for (const Prober::Packets& write : std::span(writes).subspan(1)) prober.send(write);
    prober.expect_nak(writes[0][0].psn, {Syndrome::sequence_error});
    prober.expect_silence(writes[0][0].psn, "one NAK is all that a gap gets");
    trial.expect_memory(prober.pair);
    for (const Prober::Packets& write : writes) prober.carry_out(write);
}

void lost_request(Trial& trial) {
    Prober prober(trial);
    prober.carry_out(prober.write(0, 8));
    bridge_a_gap(trial, prober, 1);
}

void one_nak_for_each_gap(Trial& trial) {
    Prober prober(trial);
    bridge_a_gap(trial, prober, 4);
    bridge_a_gap(trial, prober, 3);
}

void lost_middle(Trial& trial) {
    Prober prober(trial);
    const Prober::Packets write = prober.write(0, 3 * prober.pair.connection.mtu);
    prober.send(write[0]);
    prober.send(write[2]);
    prober.expect_nak(write[1].psn, {Syndrome::sequence_error});
    prober.send(std::span(write).subspan(1));
    prober.expect_stored(write);
    prober.expect_ack(write[2].psn);
}

/// The second WRITE covers the first, so that it shows if the first is carried out again.
void repeat_the_first_of_two(Prober& prober) {
    const Prober::Packets first = prober.write(0, 32);
    prober.carry_out(first);
    prober.carry_out(prober.write(0, 32));
    prober.send(first);
    prober.expect_ack(prober.psn - 1);
}

void lost_ack(Trial& trial) {
    Prober prober(trial);
    const Prober::Packets write = prober.write(0, 32);
    prober.carry_out(write);
    const std::uint32_t msn = prober.carry_out(write).message_number;
    require(msn == 1, "the duplicate's ACK has the MSN {}, not 1", msn);
    prober.carry_out(prober.write(0, 8));
}

void old_duplicate(Trial& trial) {
    Prober prober(trial);
    repeat_the_first_of_two(prober);
    trial.settle();
}

void duplicate_in_mid_message(Trial& trial) {
    Prober prober(trial);
    const Prober::Packets write = prober.write(0, 3 * prober.pair.connection.mtu);
    prober.send(std::span(write).first(2));
    prober.carry_out(write);
}

void order_across_wrap(Trial& trial) {
    {
        Prober prober(trial, wrapping_after(trial, 1));
        repeat_the_first_of_two(prober);
        trial.close();
    }
    Prober prober(trial, wrapping_after(trial, 1));
    bridge_a_gap(trial, prober, 1);
}

/// The design must drop what `spoil` makes of a WRITE, and then take the WRITE itself.
void expect_dropped(Trial& trial, std::string_view cause, const std::function<golden::Frame(roce::Packet)>& spoil) {
    Prober prober(trial);
    const Prober::Packets write = prober.write(0, 64);
    trial.send_void(spoil(write[0]));
    prober.expect_silence(write[0].psn, cause);
    trial.expect_memory(prober.pair);
    prober.carry_out(write);
    trial.close();
}

void bad_icrc(Trial& trial) {
    for (const std::size_t from_end : {1, 4, 20}) {
        expect_dropped(trial, "the ICRC was wrong", [from_end](const roce::Packet& packet) {
            golden::Frame frame = Trial::frame_of(packet);
            frame[frame.size() - from_end] ^= 0x10;
            return frame;
        });
    }
}

void variant_fields(Trial& trial) {
    Prober prober(trial);
    Prober::Packets write = prober.write(0, 64);
    write[0].route.hop_limit = 3;
    write[0].route.traffic_class = raw(roce::Ecn::congested) | 4;
    prober.carry_out(write);
}

void other_partition(Trial& trial) {
    expect_dropped(trial, "the P_Key was another partition's", [](roce::Packet packet) {
        packet.pkey = (packet.pkey & 0x7fff) == 1 ? 0x8002 : 0x8001;
        return Trial::frame_of(packet);
    });
}

void other_qp(Trial& trial) {
    expect_dropped(trial, "the packet was for another QP", [](roce::Packet packet) {
        packet.destination_qp = QpNumber{raw(packet.destination_qp) ^ 0x400000};
        return Trial::frame_of(packet);
    });
}

/// `spoil` makes a WRITE one that the design must refuse, and not store.
void expect_refused(Trial& trial, const Connection& connection, std::initializer_list<Syndrome> naks,
                    const std::function<void(roce::Packet&, const Pair&)>& spoil) {
    Prober prober(trial, connection);
    roce::Packet write = prober.write(0, 64)[0];
    spoil(write, prober.pair);
    prober.send(write);
    prober.expect_nak(write.psn, naks);
    trial.settle();
    trial.close();
}

void wrong_key(Trial& trial) {
    for (const std::uint32_t bit : {0x1U, 0x40000000U}) {
        expect_refused(trial, trial.usual(), {Syndrome::remote_access_error}, [bit](roce::Packet& write, const Pair&) {
            write.remote_key = MemoryKey{raw(write.remote_key) ^ bit};
        });
    }
}

void range(Trial& trial) {
    {
        Prober prober(trial);
        prober.carry_out(prober.write(prober.pair.connection.bytes - trial.offset(64), trial.offset(64)));
        trial.close();
    }
    const std::uint32_t step = trial.offer.alignment;
    expect_refused(trial, trial.usual(), {Syndrome::remote_access_error},
                   [step](roce::Packet& write, const Pair& pair) {
                       write.remote_address += round_up(pair.connection.bytes - 63, step);
                   });
    expect_refused(trial, trial.usual(), {Syndrome::remote_access_error},
                   [step](roce::Packet& write, const Pair&) { write.remote_address -= step; });
    for (const int bit : {32, 62}) {
        expect_refused(trial, trial.usual(), {Syndrome::remote_access_error},
                       [bit](roce::Packet& write, const Pair&) { write.remote_address ^= 1ULL << bit; });
    }
}

void no_right(Trial& trial) {
    Connection connection = trial.usual();
    connection.access = rights::remote_read;
    expect_refused(trial, connection, {Syndrome::remote_access_error, Syndrome::invalid_request},
                   [](roce::Packet&, const Pair&) {});
}

void nothing_after_fatal_nak(Trial& trial) {
    Prober prober(trial);
    Prober::Packets write = prober.write(0, 64);
    const roce::Packet sound = write[0];
    write[0].remote_key = MemoryKey{raw(sound.remote_key) ^ 1};
    prober.send(write);
    prober.expect_nak(sound.psn, {Syndrome::remote_access_error});
    trial.send_void(Trial::frame_of(sound));
    prober.expect_silence(sound.psn, "the QP has failed");
}

void opcode_order(Trial& trial) {
    expect_refused(trial, trial.usual(), {Syndrome::invalid_request}, [](roce::Packet& write, const Pair&) {
        write.opcode = opcode_of(roce::Service::rc, roce::Operation::write_last);
    });
    Prober prober(trial);
    Prober::Packets open = prober.write(0, 2 * prober.pair.connection.mtu);
    open.pop_back();
    prober.psn = open[0].psn + 1;
    const Prober::Packets intruder = prober.write(0, 64);
    prober.send(open);
    prober.expect_stored(open);
    prober.send(intruder);
    prober.expect_nak(intruder[0].psn, {Syndrome::invalid_request});
}

void wrong_length(Trial& trial) {
    for (const std::int32_t excess : {-4, 1 << 16, 1 << 30}) {
        expect_refused(trial, trial.usual(), {Syndrome::invalid_request, Syndrome::remote_access_error},
                       [excess](roce::Packet& write, const Pair&) { write.dma_length += excess; });
    }
}

void reserved_opcode(Trial& trial) {
    expect_refused(trial, trial.usual(), {Syndrome::invalid_request},
                   [](roce::Packet& write, const Pair&) { write.opcode = roce::PacketOpcode{0x1f}; });
}

void wide_msn(Trial& trial) {
    Prober prober(trial);
    for (std::uint32_t messages = 1; messages <= 272; ++messages) {
        Prober::Packets write = prober.write(0, 4);
        write[0].ack_requested = messages % 16 == 0;
        prober.send(write);
        prober.expect_stored(write);
        const std::uint32_t msn = write[0].ack_requested ? prober.expect_ack(write[0].psn).message_number : messages;
        require(msn == messages, "the MSN is {} after {} messages", msn, messages);
    }
}

void other_version(Trial& trial) {
    expect_dropped(trial, "the transport version was 1", [](roce::Packet packet) {
        golden::Frame frame = Trial::frame_of(packet);
        roce::parse_headers(frame, packet);
        frame[packet.payload.data() - packet.info().header_bytes + 1 - frame.data()] |= 1;
        roce::seal_frame(packet, frame);
        return frame;
    });
}

/// Here the peer's own transport is the requester.
void random_loss(Trial& trial) {
    constexpr std::uint64_t count = 24;
    Pair& pair = trial.connect();
    trial.peer.add_fault("drop probability=8%");
    trial.peer.add_fault("duplicate from=peer probability=4%");
    for (std::uint32_t id = 0; id < count; ++id) {
        const std::uint32_t offset = trial.offset(id);
        const std::uint32_t bytes = trial.length(id * 109 % (3 * pair.connection.mtu) + 1);
        const std::uint64_t from = pair.peer.address + id * 2;
        trial.peer.post_send(pair.peer.qp,
                             {id, Opcode::write, 0, from, bytes, pair.design.address + offset, pair.design.key});
        std::ranges::copy(trial.peer.memory(from, bytes), pair.memory.begin() + offset);
    }
    for (std::uint64_t id = 0; id < count; ++id) {
        std::optional<Completion> done;
        trial.await([&] { return (done = trial.peer.poll(pair.peer.qp)).has_value(); },
                    8 * roce::ack_timeout(trial.offer.timeout));
        require(done && done->status == Status::success, "the peer's WRITE {} has not succeeded", id);
    }
}

using namespace feature;

constexpr auto cases = std::to_array<Case>({
    {1, "A WRITE of one packet is stored and acknowledged", takes_write, one_packet},
    {2, "A WRITE of 0 bytes is acknowledged", takes_write, no_bytes},
    {3, "Padding is not stored", takes_write | padding, unstored_padding},
    {4, "WRITEs on each side of each packet boundary, at each MTU", takes_write, boundaries},
    {5, "The MSN counts messages", takes_write, message_numbers},
    {6, "An ACK request within a message is answered", takes_write, ack_in_mid_message},
    {7, "WRITEs back to back are stored in order", takes_write, burst},
    {8, "The packets of two QPs take turns", takes_write | two_qps, turns_of_two_qps},
    {9, "The PSN wraps within a WRITE", takes_write, wrap},
    {10, "A lost request gets a NAK with its PSN", takes_write, lost_request},
    {11, "Each gap gets one NAK", takes_write, one_nak_for_each_gap},
    {12, "A WRITE resumes at its lost middle packet", takes_write, lost_middle},
    {13, "After a lost ACK, the duplicate is acknowledged", takes_write, lost_ack},
    {14, "An old duplicate is not carried out again", takes_write, old_duplicate},
    {15, "Duplicates do not disturb an open WRITE", takes_write, duplicate_in_mid_message},
    {16, "Duplicates and gaps are told apart across the wrap", takes_write, order_across_wrap},
    {17, "A request with a bad ICRC is dropped", takes_write | icrc, bad_icrc},
    {18, "The ICRC leaves out what routers change", takes_write, variant_fields},
    {19, "A request of another partition is dropped", takes_write | pkey, other_partition},
    {20, "A request for another QP is dropped", takes_write, other_qp},
    {21, "A WRITE with a wrong key is refused", takes_write | keys, wrong_key},
    {22, "A WRITE may reach the region's end, and not pass either end", takes_write | keys, range},
    {23, "A WRITE without the right is refused", takes_write | keys, no_right},
    {24, "Nothing is carried out after a fatal NAK", takes_write | keys, nothing_after_fatal_nak},
    {25, "Opcodes out of order are refused", takes_write, opcode_order},
    {26, "A WRITE of another length than it announced is refused", takes_write, wrong_length},
    {27, "A reserved opcode is refused", takes_write, reserved_opcode},
    {28, "WRITEs arrive whole through random loss and duplication", takes_write, random_loss},
    {75, "The MSN counts beyond 255", takes_write, wide_msn},
    {76, "A request of another transport version is dropped", takes_write, other_version},
});

} // namespace
} // namespace write_responder

std::span<const Case> write_responder_cases() { return write_responder::cases; }

} // namespace rnicsim::conformance
