/// The design as the responder to SENDs, READs and atomics.
#include <rnicsim/conformance/prober.hpp>

namespace rnicsim::conformance {
namespace other_responder {
namespace {

using roce::Operation;
using roce::Syndrome;

void expect_receive(Trial& trial, Pair& pair, std::uint64_t id, std::uint32_t bytes,
                    std::optional<std::uint32_t> immediate = {}) {
    const std::optional<Completion> completion = trial.expect_completion(pair, id);
    if (!completion) return;
    bytes = trial.length(bytes);
    require(completion->length == bytes, "receive {} has completed with {} bytes, not {}", id, completion->length,
            bytes);
    const bool has_immediate = (completion->flags & completion_flags::has_immediate) != 0;
    require(has_immediate == immediate.has_value(), "receive {} has completed with{} immediate data", id,
            has_immediate ? "" : "out");
    require(immediate.value_or(completion->immediate) == completion->immediate,
            "receive {} has the immediate data {:#x}, not {:#x}", id, completion->immediate, immediate.value_or(0));
}

/// Posts a receive, and fills it.
Prober::Packets deliver(Trial& trial, Prober& prober, std::uint64_t id, std::uint32_t bytes,
                        std::optional<std::uint32_t> immediate = {}) {
    const std::uint32_t offset = trial.offset(id);
    prober.post_receive(id, offset, trial.length(bytes) + id % 2 * 8);
    Prober::Packets message = prober.message(bytes, immediate);
    prober.send(message);
    prober.expect_stored(message, offset);
    prober.expect_ack(message.back().psn);
    expect_receive(trial, prober.pair, id, bytes, immediate);
    trial.expect_memory(prober.pair);
    return message;
}

void send_boundaries(Trial& trial) {
    for (const std::uint16_t mtu : trial.offer.mtus) {
        Prober prober(trial, trial.usual(mtu));
        std::uint64_t id = 0;
        for (const std::uint32_t bytes : {0, 1, 2}) deliver(trial, prober, ++id, bytes);
        for (const std::uint32_t bytes : Trial::boundaries(mtu)) deliver(trial, prober, ++id, bytes);
        trial.close();
    }
}

void send_immediate(Trial& trial) {
    Prober prober(trial);
    deliver(trial, prober, 1, 20, 0x01020304);
    deliver(trial, prober, 2, prober.pair.connection.mtu + 1, 0xf1f2f3f4);
}

void write_immediate(Trial& trial) {
    Prober prober(trial);
    for (const std::uint32_t bytes : {20U, prober.pair.connection.mtu + 1U}) {
        prober.post_receive(bytes, 0, 0);
        prober.carry_out(prober.write(trial.offset(8), bytes, 0x01020304 + bytes));
        expect_receive(trial, prober.pair, bytes, bytes, 0x01020304 + bytes);
    }
}

void receiver_not_ready(Trial& trial) {
    Connection connection = trial.usual();
    connection.min_rnr_timer = 3;
    Prober prober(trial, connection);
    const Prober::Packets message = prober.message(32);
    for (int attempt = 0; attempt < 2; ++attempt) {
        prober.send(message);
        const Syndrome nak = prober.expect_nak(message[0].psn, {Syndrome::rnr_nak}).syndrome;
        require(nak == roce::rnr_nak(connection.min_rnr_timer), "the RNR NAK's timer is {}, not the QP's {}",
                raw(nak) & 0x1f, connection.min_rnr_timer);
    }
    prober.post_receive(1, 0, 32);
    prober.send(message);
    prober.expect_stored(message, 0);
    prober.expect_ack(message[0].psn);
    expect_receive(trial, prober.pair, 1, 32);
}

void duplicate_send(Trial& trial) {
    Prober prober(trial);
    const Prober::Packets message = deliver(trial, prober, 1, 32);
    prober.post_receive(2, trial.offset(64), 32);
    prober.send(message);
    prober.expect_ack(message[0].psn);
    trial.expect_no_completion(prober.pair, "with a duplicate");
}

void short_receive(Trial& trial) {
    Prober prober(trial);
    prober.post_receive(1, 0, 32);
    const Prober::Packets message = prober.message(33);
    prober.send(message);
    prober.expect_nak(message[0].psn, {Syndrome::invalid_request, Syndrome::remote_operation_error});
    trial.settle();
    // What the buffer itself holds now is not defined.
    trial.design.read_memory(prober.pair.design.qp, prober.pair.design.address, Bytes(prober.pair.memory).first(32));
}

void read_and_compare(Prober& prober, const roce::Packet& read) {
    prober.send(read);
    prober.expect_data(read);
}

void read_boundaries(Trial& trial) {
    for (const std::uint16_t mtu : trial.offer.mtus) {
        Prober prober(trial, trial.usual(mtu));
        for (const std::uint32_t bytes : {0, 1, 2}) read_and_compare(prober, prober.read(trial.offset(3), bytes));
        for (const std::uint32_t bytes : Trial::boundaries(mtu))
            read_and_compare(prober, prober.read(trial.offset(bytes % 5), bytes));
        trial.close();
    }
}

void read_wrap(Trial& trial) {
    Connection connection = trial.usual();
    connection.receive_psn = roce::Psn::mask - 1;
    Prober prober(trial, connection);
    read_and_compare(prober, prober.read(0, 4 * connection.mtu));
    read_and_compare(prober, prober.read(0, 8));
}

void lost_read_response(Trial& trial) {
    Prober prober(trial);
    const std::uint32_t mtu = prober.pair.connection.mtu;
    roce::Packet read = prober.read(0, 3 * mtu + 5);
    read_and_compare(prober, read);
    read_and_compare(prober, read);
    for (int lost = 1; lost <= 3; ++lost) {
        read.psn += 1;
        read.remote_address += mtu;
        read.dma_length -= mtu;
        prober.send(read);
        prober.expect_data(read, true);
    }
    read_and_compare(prober, prober.read(0, 8));
}

void two_reads_at_once(Trial& trial) {
    Prober prober(trial);
    const Prober::Packets reads{prober.read(0, 3 * prober.pair.connection.mtu), prober.read(trial.offset(8), 24)};
    prober.send(reads);
    for (const roce::Packet& read : reads) prober.expect_data(read);
}

void read_between_writes(Trial& trial) {
    Prober prober(trial);
    const std::uint32_t bytes = 2 * prober.pair.connection.mtu;
    const Prober::Packets before = prober.write(0, bytes);
    const roce::Packet read = prober.read(0, bytes);
    const Prober::Packets after = prober.write(trial.offset(bytes), 8);
    prober.send(before);
    prober.send(read);
    prober.send(after);
    prober.expect_stored(before);
    prober.expect_stored(after);
    prober.expect_data(read);
    prober.expect_ack(after[0].psn);
}

void refused_reads(Trial& trial) {
    for (const bool wrong_key : {true, false}) {
        Prober prober(trial);
        roce::Packet read = prober.read(wrong_key ? 0 : trial.offset(prober.pair.connection.bytes - 7), 8);
        if (wrong_key) read.remote_key = MemoryKey{raw(read.remote_key) ^ 1};
        prober.send(read);
        prober.expect_nak(read.psn, {Syndrome::remote_access_error});
        trial.close();
    }
}

/// A responder keeps the word in its own byte order, so these cases begin and end with zeros.
Prober with_zero_word(Trial& trial) {
    Prober prober(trial);
    std::fill_n(prober.pair.memory.begin(), 8, 0);
    trial.design.write_memory(prober.pair.design.qp, prober.pair.design.address, prober.pair.memory);
    return prober;
}

void expect_found(Prober& prober, const roce::Packet& atomic, std::uint64_t wanted) {
    prober.send(atomic);
    const std::uint64_t found = prober.expect_original(atomic);
    require(found == wanted, "{} with PSN {} has found {:#x}, not {:#x}", atomic.info().name, atomic.psn.value(), found,
            wanted);
}

void atomics(Trial& trial) {
    Prober prober = with_zero_word(trial);
    expect_found(prober, prober.atomic(Operation::fetch_add, 0, 0x01020304ffffffff), 0);
    expect_found(prober, prober.atomic(Operation::fetch_add, 0, 1), 0x01020304ffffffff);
    expect_found(prober, prober.atomic(Operation::compare_swap, 0, 7, 0), 0x0102030500000000);
    expect_found(prober, prober.atomic(Operation::compare_swap, 0, 0, 0x0102030500000000), 0x0102030500000000);
}

void duplicate_atomic(Trial& trial) {
    Prober prober = with_zero_word(trial);
    const roce::Packet add = prober.atomic(Operation::fetch_add, 0, 5);
    expect_found(prober, add, 0);
    expect_found(prober, add, 0);
    expect_found(prober, prober.atomic(Operation::compare_swap, 0, 0, 5), 5);
}

void misaligned_atomic(Trial& trial) {
    Prober prober(trial);
    const roce::Packet add = prober.atomic(Operation::fetch_add, 4, 1);
    prober.send(add);
    prober.expect_nak(add.psn, {Syndrome::invalid_request});
}

void read_without_right(Trial& trial) {
    Connection connection = trial.usual();
    connection.access = rights::remote_write;
    Prober prober(trial, connection);
    const roce::Packet read = prober.read(0, 8);
    prober.send(read);
    prober.expect_nak(read.psn, {Syndrome::remote_access_error, Syndrome::invalid_request});
}

void refused_atomics(Trial& trial) {
    enum class Flaw : std::uint8_t { right, key, range };
    for (const Flaw flaw : {Flaw::right, Flaw::key, Flaw::range}) {
        Connection connection = trial.usual();
        if (flaw == Flaw::right) connection.access = rights::remote_write | rights::remote_read;
        Prober prober(trial, connection);
        roce::Packet add = prober.atomic(Operation::fetch_add, flaw == Flaw::range ? connection.bytes : 0, 1);
        if (flaw == Flaw::key) add.remote_key = MemoryKey{raw(add.remote_key) ^ 1};
        prober.send(add);
        prober.expect_nak(add.psn, {Syndrome::remote_access_error, Syndrome::invalid_request});
        trial.close();
    }
}

using namespace feature;

constexpr auto cases = std::to_array<Case>({
    {29, "SENDs on each side of each packet boundary, at each MTU", takes_send, send_boundaries},
    {30, "A SEND's immediate data reaches its completion", takes_send | takes_immediate, send_immediate},
    {31, "A WRITE's immediate data takes a receive", takes_write | takes_immediate, write_immediate},
    {32, "A SEND without a receive gets an RNR NAK", takes_send | rnr, receiver_not_ready},
    {33, "A duplicate SEND takes no receive", takes_send, duplicate_send},
    {34, "A SEND that is longer than its receive is refused", takes_send, short_receive},
    {35, "READs on each side of each packet boundary, at each MTU", takes_read, read_boundaries},
    {36, "The PSN wraps within a READ's responses", takes_read, read_wrap},
    {37, "A READ is answered again from each lost response on", takes_read, lost_read_response},
    {38, "Two READs at once are answered in order", takes_read | two_reads, two_reads_at_once},
    {39, "A READ sees the WRITE before it, and no ACK overtakes it", takes_read | takes_write, read_between_writes},
    {40, "A READ with a wrong key or range is refused", takes_read | keys, refused_reads},
    {41, "Atomics add, compare and swap all 64 bits", takes_atomic, atomics},
    {42, "A duplicate atomic gets its first answer again", takes_atomic, duplicate_atomic},
    {43, "A misaligned atomic is refused", takes_atomic, misaligned_atomic},
    {77, "A READ without the right is refused", takes_read | keys, read_without_right},
    {78, "An atomic without the right, or with a wrong key or range, is refused", takes_atomic | keys, refused_atomics},
});

} // namespace
} // namespace other_responder

std::span<const Case> other_responder_cases() { return other_responder::cases; }

} // namespace rnicsim::conformance
