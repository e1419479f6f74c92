/// The design as the requester.
#include <rnicsim/conformance/asker.hpp>

#include <rnicsim/support/quantities.hpp>

namespace rnicsim::conformance {
namespace requester {
namespace {

template <Opcode opcode>
void boundaries(Trial& trial) {
    for (const std::uint16_t mtu : trial.offer.mtus) {
        Asker asker(trial, trial.usual(mtu));
        std::vector<std::uint32_t> sizes = Trial::boundaries(mtu);
        sizes.insert(sizes.begin(), {1, 2, 3, 4});
        for (const std::uint32_t bytes : sizes) {
            asker.post(opcode, trial.offset(bytes % 5), bytes);
            asker.expect_done();
        }
        trial.close();
    }
}

void no_bytes(Trial& trial) {
    Asker asker(trial);
    for (const Opcode opcode : trial.offer.opcodes(true)) {
        if (opcode <= Opcode::read) asker.post(opcode, 0, 0);
        asker.expect_done();
    }
}

void immediate_data(Trial& trial) {
    Asker asker(trial);
    for (const Opcode opcode : trial.offer.opcodes(true)) {
        if (opcode != Opcode::send_with_immediate && opcode != Opcode::write_with_immediate) continue;
        for (const std::uint32_t bytes : {20U, asker.pair.connection.mtu + 1U}) asker.post(opcode, 0, bytes);
        asker.expect_done();
    }
}

void wrap(Trial& trial) {
    Connection connection = trial.usual();
    connection.send_psn = roce::Psn::mask - 1;
    Asker asker(trial, connection);
    asker.post_message(0, 4 * connection.mtu);
    asker.post_message(0, 8);
    asker.expect_done();
}

Connection timing_out(Trial& trial, std::uint8_t retry_count = 7) {
    Connection connection = trial.usual();
    connection.timeout = trial.offer.timeout;
    connection.retry_count = retry_count;
    return connection;
}

/// The specification lets a requester notice a time-out up to four times as late.
Duration longest_timeout(const Trial& trial) { return 4 * roce::ack_timeout(trial.offer.timeout); }

/// Posts a message, and returns when it has come. The peer's own ACKs are held back, for the case to send its own.
void post_unanswered(Trial& trial, Asker& asker) {
    trial.peer.add_fault("drop ack from=peer");
    asker.post_message(0, 32);
    asker.await_copies(0, 1);
}

void completes_after_ack(Trial& trial) {
    Asker asker(trial);
    post_unanswered(trial, asker);
    trial.expect_no_completion(asker.pair, "before its ACK");
    trial.send(asker.ack(0, 1));
    asker.expect_done();
}

void coalesced_ack(Trial& trial) {
    Asker asker(trial);
    post_unanswered(trial, asker);
    for (const std::uint32_t bytes : {8, 16}) asker.post_message(0, bytes);
    trial.settle();
    const std::uint32_t sent = trial.requests(asker.pair).size();
    trial.peer.clear_faults();
    trial.send(asker.ack(sent - 1, sent));
    asker.expect_done();
}

/// The design must not take what `make` makes for its message's ACK.
void expect_ignored(Trial& trial, std::string_view when, const std::function<golden::Frame(const Asker&)>& make) {
    Asker asker(trial, timing_out(trial));
    post_unanswered(trial, asker);
    trial.send_void(make(asker));
    trial.expect_no_completion(asker.pair, when);
    if (trial.offer.has(feature::retry)) {
        require(trial.await([&] { return asker.copies(0).size() > 1; }, longest_timeout(trial)),
                "its retries have ended {}", when);
    }
    trial.send(asker.ack(0, 1));
    asker.expect_done();
}

void old_ack(Trial& trial) {
    expect_ignored(trial, "on the ACK of an earlier PSN",
                   [](const Asker& asker) { return Trial::frame_of(asker.ack(roce::Psn::mask, 0)); });
}

void ack_of_unsent(Trial& trial) {
    expect_ignored(trial, "on the ACK of a PSN that was never sent",
                   [](const Asker& asker) { return Trial::frame_of(asker.ack(1000, 1)); });
}

void ack_with_bad_icrc(Trial& trial) {
    expect_ignored(trial, "on an ACK with a bad ICRC", [](const Asker& asker) {
        golden::Frame frame = Trial::frame_of(asker.ack(0, 1));
        frame.back() ^= 1;
        return frame;
    });
}

void duplicate_acks(Trial& trial) {
    Asker asker(trial);
    trial.peer.add_fault("duplicate ack from=peer");
    for (const std::uint32_t bytes : {8, 16, 24}) asker.post_message(0, bytes);
    asker.expect_done();
    trial.expect_no_completion(asker.pair, "twice");
}

void nak_goes_back(Trial& trial) {
    Asker asker(trial);
    asker.add_fault("drop from=design count=1", 1);
    asker.post_message(0, 3 * asker.pair.connection.mtu);
    asker.post_message(0, 8);
    asker.expect_done();
}

void nak_acknowledges(Trial& trial) {
    Connection connection = trial.usual();
    connection.send_psn = roce::Psn::mask;
    Asker asker(trial, connection);
    asker.add_fault("drop ack from=peer count=1", 0);
    asker.add_fault("drop from=design count=1", 1);
    for (const std::uint32_t bytes : {8, 16, 24}) asker.post_message(0, bytes);
    asker.expect_done();
    require(asker.copies(0).size() == 1, "PSN {} has come again, though the NAK acknowledged it", connection.send_psn);
}

void expect_retry_after_timeout(Trial& trial, std::string_view loss) {
    Asker asker(trial, timing_out(trial));
    asker.add_fault(loss, 0);
    asker.post_message(0, 32);
    asker.await_copies(0, 2, longest_timeout(trial));
    const Duration waited = asker.copies(0)[1]->time - asker.copies(0)[0]->time;
    const Duration timeout = roce::ack_timeout(trial.offer.timeout);
    require(waited + trial.offer.patience >= timeout, "the retry has come after {}, and the time-out is {}",
            format_duration(waited), format_duration(timeout));
    asker.expect_done();
    trial.expect_no_completion(asker.pair, "twice");
}

void lost_last_request(Trial& trial) { expect_retry_after_timeout(trial, "drop from=design count=1"); }
void lost_ack(Trial& trial) { expect_retry_after_timeout(trial, "drop ack from=peer count=1"); }

void expect_giving_up(Trial& trial, Asker& asker, std::size_t copies, Status status, Duration longer) {
    const Request request = asker.post_message(0, 32);
    asker.await_copies(0, copies, longer);
    trial.await([&] { return asker.copies(0).size() > copies; }, longer);
    require(asker.copies(0).size() == copies, "the request has come more than {} times", copies);
    trial.expect_completion(asker.pair, request.id, status);
}

void retry_limit(Trial& trial) {
    Asker asker(trial, timing_out(trial, 2));
    trial.peer.add_fault("drop from=design");
    expect_giving_up(trial, asker, 3, Status::retry_exceeded, longest_timeout(trial));
}

void nak_limit(Trial& trial) {
    Asker asker(trial, timing_out(trial, 2));
    trial.peer.add_fault("nak");
    expect_giving_up(trial, asker, 3, Status::retry_exceeded, longest_timeout(trial));
}

void late_ack(Trial& trial) {
    Asker asker(trial, timing_out(trial));
    for (const std::uint32_t bytes : {8, 16}) asker.post_message(0, bytes);
    asker.expect_done();
    const std::size_t sent = trial.requests(asker.pair).size();
    trial.send_void(Trial::frame_of(asker.ack(0, 1)));
    require(!trial.await([&] { return trial.requests(asker.pair).size() > sent; }, longest_timeout(trial)),
            "a request that was acknowledged has come again");
    asker.post_message(0, 24);
    asker.expect_done();
}

void retries_start_afresh(Trial& trial) {
    Asker asker(trial, timing_out(trial, 2));
    for (std::uint32_t index = 0; index < 3; ++index) {
        asker.add_fault("drop from=design count=1", index);
        asker.post_message(0, 32);
        asker.expect_done(longest_timeout(trial));
    }
}

/// A timer that is long enough to tell waiting from slowness, if there is one.
std::uint8_t rnr_timer(const Trial& trial) {
    std::uint8_t code = 1;
    while (code < 31 && roce::rnr_delay(code) < 2 * trial.offer.patience) ++code;
    return code;
}

// That it waits long enough is the checker's rule rnr-wait.
void rnr_wait(Trial& trial) {
    Asker asker(trial);
    trial.peer.add_fault(fmt::format("rnr count=2 timer={}", rnr_timer(trial)));
    asker.post_message(0, 32);
    asker.post_message(0, 8);
    asker.expect_done(4 * roce::rnr_delay(rnr_timer(trial)));
}

void rnr_limit(Trial& trial) {
    Connection connection = trial.usual();
    connection.rnr_retry = 2;
    Asker asker(trial, connection);
    trial.peer.add_fault(fmt::format("rnr timer={}", rnr_timer(trial)));
    expect_giving_up(trial, asker, 3, Status::rnr_retry_exceeded, 4 * roce::rnr_delay(rnr_timer(trial)));
}

void rnr_for_ever(Trial& trial) {
    Asker asker(trial);
    trial.peer.add_fault("rnr count=10 timer=1");
    asker.post_message(0, 32);
    asker.expect_done(4 * roce::rnr_delay(1));
}

void fatal_naks(Trial& trial) {
    for (const auto& [code, status] : {std::pair("remote-access", Status::remote_access_error),
                                       std::pair("invalid-request", Status::remote_invalid_request),
                                       std::pair("remote-operation", Status::remote_operation_error)}) {
        Asker asker(trial);
        asker.add_fault(fmt::format("nak code={}", code), 1);
        for (const std::uint32_t bytes : {8, 16, 24}) asker.post_message(0, bytes);
        asker.await_copies(1, 1);
        trial.settle();
        require(asker.copies(1).size() == 1, "the request has come again after a NAK for {}", code);
        trial.expect_completion(asker.pair, 1);
        trial.expect_completion(asker.pair, 2, status);
        trial.expect_completion(asker.pair, 3, Status::flushed);
        trial.close();
    }
}

void read_takes_its_psns(Trial& trial) {
    Connection connection = trial.usual();
    connection.send_psn = roce::Psn::mask - 1;
    Asker asker(trial, connection);
    asker.post(Opcode::read, 0, 3 * connection.mtu + 1);
    asker.post(Opcode::read, 0, 8);
    asker.expect_done();
}

void lost_read_response(Trial& trial) {
    for (const std::uint32_t lost : {0, 1, 3}) {
        Asker asker(trial, timing_out(trial));
        asker.add_fault("drop read-resp from=peer count=1", lost);
        asker.post(Opcode::read, 0, 3 * asker.pair.connection.mtu + 1);
        asker.expect_done(longest_timeout(trial));
        trial.close();
    }
}

void ack_past_read(Trial& trial) {
    Asker asker(trial, timing_out(trial));
    asker.add_fault("drop read-resp from=peer count=1", 0);
    asker.post(Opcode::read, 0, 32);
    asker.post_message(trial.offset(64), 32);
    asker.expect_done(longest_timeout(trial));
}

void read_depth(Trial& trial) {
    Asker asker(trial);
    const std::size_t depth = asker.pair.connection.max_reads;
    trial.peer.add_fault("drop read-resp from=peer");
    for (std::size_t index = 0; index <= depth; ++index) asker.post(Opcode::read, 0, 8);
    asker.await_copies(0, 1);
    trial.settle();
    require(asker.copies(depth).empty(), "more than {} READs are outstanding", depth);
    // Their responses never come, so nothing may have been stored.
    trial.expect_no_completion(asker.pair, "without its response");
    trial.abandon();
}

void atomics(Trial& trial) {
    Asker asker(trial);
    const auto word = load<std::uint64_t>(trial.peer.memory(asker.pair.peer.address, 8).data());
    asker.post(Opcode::compare_swap, 0, 8, 0x0102030405060708, word);
    asker.expect_done();
    asker.post(Opcode::fetch_add, 0, 8, 0x1112131415161718);
    asker.expect_done();
}

void lost_atomic_response(Trial& trial) {
    Asker asker(trial, timing_out(trial));
    asker.add_fault("drop atomic-ack from=peer count=1", 0);
    asker.post(Opcode::fetch_add, 0, 8, 5);
    asker.expect_done(longest_timeout(trial));
}

void random_loss(Trial& trial) {
    Asker asker(trial, timing_out(trial));
    trial.peer.add_fault("drop probability=8%");
    for (std::uint32_t index = 1; index <= 24; ++index) {
        asker.post_message(trial.offset(index), index * 109 % (3 * asker.pair.connection.mtu) + 1);
        if (index % 4 == 0) asker.expect_done(longest_timeout(trial));
    }
}

// The peer acknowledges unasked, which another responder need not.
void header_bits(Trial& trial) {
    Asker asker(trial);
    for (const Opcode opcode : trial.offer.opcodes(true)) {
        if (opcode >= Opcode::read) continue;
        asker.post(opcode, 0, asker.pair.connection.mtu + 8);
        asker.expect_done();
        const roce::Packet last = trial.requests(asker.pair).back()->packet.value_or(roce::Packet{});
        require(last.ack_requested, "PSN {} is the last that was posted, and asks for no ACK", last.psn.value());
        require(!last.solicited, "PSN {} has the solicited bit, which was not asked for", last.psn.value());
    }
}

using namespace feature;

constexpr auto cases = std::to_array<Case>({
    {44, "Its WRITEs are cut and padded at each boundary, at each MTU", makes_write, boundaries<Opcode::write>},
    {45, "Its SENDs are cut and padded at each boundary, at each MTU", makes_send, boundaries<Opcode::send>},
    {46, "Its READs are put together at each boundary, at each MTU", makes_read, boundaries<Opcode::read>},
    {47, "It makes requests of 0 bytes", makes_message, no_bytes},
    {48, "It sends immediate data", makes_message | makes_immediate, immediate_data},
    {49, "Its PSN wraps within a message", makes_message, wrap},
    {50, "It completes a request only after its ACK", makes_message | completions, completes_after_ack},
    {51, "One ACK completes all before it", makes_message | completions, coalesced_ack},
    {52, "It ignores an old ACK", makes_message | shows_acks, old_ack},
    {53, "It ignores an ACK of what it never sent", makes_message | shows_acks, ack_of_unsent},
    {54, "It ignores an ACK with a bad ICRC", makes_message | shows_acks | icrc, ack_with_bad_icrc},
    {55, "Duplicate ACKs complete nothing twice", makes_message | completions, duplicate_acks},
    {56, "After a lost request, the NAK makes it go back", makes_message | retry, nak_goes_back},
    {57, "A NAK acknowledges all before it, across the wrap", makes_message | retry, nak_acknowledges},
    {58, "A lost last request is repeated after the time-out", makes_message | retry, lost_last_request},
    {59, "After a lost ACK it repeats the request, and completes it once", makes_message | retry, lost_ack},
    {60, "It gives up after retry_count retries", makes_message | retry, retry_limit},
    {61, "Progress restores its retries", makes_message | retry, retries_start_afresh},
    {62, "It waits out an RNR NAK, and goes back", makes_message | rnr, rnr_wait},
    {63, "It gives up after rnr_retry RNR NAKs", makes_message | rnr, rnr_limit},
    {64, "An rnr_retry of 7 has no end", makes_message | rnr, rnr_for_ever},
    {65, "A fatal NAK fails its request, and flushes the next", makes_message, fatal_naks},
    {66, "Its READ takes a PSN for each response, across the wrap", makes_read, read_takes_its_psns},
    {67, "It asks again for a lost first, middle or last READ response", makes_read | retry, lost_read_response},
    {68, "A later ACK does not complete its READ", makes_read | makes_message | retry, ack_past_read},
    {69, "It keeps to max_reads", makes_read, read_depth},
    {70, "Its atomics carry their operands, and store the result", makes_atomic, atomics},
    {71, "It repeats an atomic whose response was lost", makes_atomic | retry, lost_atomic_response},
    {72, "Its messages arrive whole through random loss", makes_message | retry, random_loss},
    {73, "Sequence NAKs use up its retries", makes_message | retry, nak_limit},
    {74, "An ACK that comes late does not take it back", makes_message, late_ack},
    {79, "Its last packet asks for an ACK, and for no event", makes_message, header_bits},
});

} // namespace
} // namespace requester

std::span<const Case> requester_cases() { return requester::cases; }

} // namespace rnicsim::conformance
