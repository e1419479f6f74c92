#include "fixture.hpp"

namespace rnicsim::rig {
namespace {

using Reliable = TransportBench;
using roce::Operation;
using roce::Packet;

TEST_F(Reliable, WriteIsCutAtThePathMtuAndAcknowledgedOnce) {
    open();
    post(Opcode::write, 2500);
    run();
    EXPECT_EQ(wire(a), "WRITE_FIRST:0 WRITE_MIDDLE:1 WRITE_LAST:2");
    EXPECT_EQ(wire(b), "ACK:2");
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
    EXPECT_TRUE(arrived(2500));
}

TEST_F(Reliable, PayloadsArePaddedOnTheWireButNotInMemory) {
    open();
    for (const std::uint32_t length : {1, 2, 3, 4, 1025, 1026, 1027}) {
        expect_message(length, length);
        post(Opcode::send, length);
        run();
        EXPECT_EQ(a.sent.back().packet().pad_bytes, -length % 4);
        EXPECT_EQ(b.receives.back().length, length);
        EXPECT_TRUE(arrived(length));
    }
}

TEST_F(Reliable, EmptyReadsAndWritesNeedNoKey) {
    open();
    for (const Opcode opcode : {Opcode::write, Opcode::read})
        post({.id = raw(opcode), .opcode = opcode, .remote_key = MemoryKey{0}});
    run();
    EXPECT_EQ(results(a.sends), "0:SUCCESS 4:SUCCESS");
}

TEST_F(Reliable, ImmediateDataAndTheSolicitedBitReachTheReceiver) {
    open();
    b.post_receive(qb, 7, {});
    SendRequest write = request(Opcode::write_with_immediate, 3000);
    write.flags |= send_flags::solicited;
    post(write);
    run();
    ASSERT_EQ(b.receives.size(), 1);
    EXPECT_EQ(b.receives[0].opcode, Opcode::receive_write_with_immediate);
    EXPECT_EQ(b.receives[0].length, 3000);
    EXPECT_EQ(b.receives[0].immediate, 0x11223344);
    EXPECT_EQ(b.receives[0].flags, completion_flags::has_immediate | completion_flags::solicited);
}

TEST_F(Reliable, InlineDataIsCopiedWhenPosted) {
    attributes.path_mtu = 256;
    open();
    Data data = a.read(source, 0, 300);
    SendRequest write = request(Opcode::write, 0);
    write.flags = send_flags::inline_data;
    write.inline_data = data;
    post(write);
    data.assign(300, 0);
    run();
    EXPECT_TRUE(arrived(300));
    EXPECT_EQ(a.unsignalled, 1);
    EXPECT_EQ(results(a.sends), "");
}

TEST_F(Reliable, AcksThatWaitToBeTakenBecomeOne) {
    open();
    for (int count = 0; count < 5; ++count) post(Opcode::write, 8);
    while (a.take(now)) b.deliver(now, a.finish(now).value_or(Frame{}).bytes);
    run();
    EXPECT_EQ(wire(b), "ACK:4");
    EXPECT_EQ(a.sends.size(), 5);
}

TEST_F(Reliable, LongMessagesAskForAnAckEverySixteenPackets) {
    open();
    post(Opcode::write, 40 * 1024);
    run();
    EXPECT_EQ(wire(b), "ACK:15 ACK:31 ACK:39");
}

TEST_F(Reliable, AGapIsReportedOnceAndTheRequesterGoesBack) {
    open();
    lose(Operation::write_middle);
    post(Opcode::write, 4096);
    run();
    EXPECT_EQ(wire(a),
              "WRITE_FIRST:0 WRITE_MIDDLE:1 WRITE_MIDDLE:2 WRITE_LAST:3 WRITE_MIDDLE:1 WRITE_MIDDLE:2 WRITE_LAST:3");
    EXPECT_EQ(wire(b), "NAK_SEQUENCE:1 ACK:3");
    EXPECT_TRUE(arrived(4096));
    EXPECT_EQ(a.counter("packet_seq_err"), 1);
    EXPECT_EQ(b.counter("out_of_sequence"), 1);
}

TEST_F(Reliable, LossAcrossTheSequenceNumberWrapIsRepaired) {
    attributes.send_psn = 0xfffffe;
    open();
    lose([](const Packet& packet) { return packet.psn == roce::Psn{0xffffff}; });
    post(Opcode::write, 4096);
    run();
    EXPECT_EQ(wire(b), "NAK_SEQUENCE:16777215 ACK:1");
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
    EXPECT_TRUE(arrived(4096));
}

TEST_F(Reliable, ALostAckCostsATimeOutButNoSecondReceive) {
    open();
    expect_message(1);
    expect_message(2);
    lose(Operation::acknowledge);
    post(Opcode::send, 10);
    run();
    ASSERT_EQ(a.sent.size(), 2);
    EXPECT_EQ(a.sent[1].time - a.sent[0].time, 4096ns * 64);
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
    EXPECT_EQ(results(b.receives), "1:SUCCESS");
    EXPECT_EQ(b.counter("duplicate_request"), 1);
}

TEST_F(Reliable, SilenceExhaustsTheRetriesAndFlushesTheRest) {
    attributes.retry_count = 2;
    open();
    lose(Operation::write_only, 1000);
    post(Opcode::write, 8);
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(a.sent.size(), 6);
    EXPECT_EQ(results(a.sends), "1:RETRY_EXC_ERR 2:WR_FLUSH_ERR");
    EXPECT_EQ(a.state(qa), QpState::error);
}

TEST_F(Reliable, ATimeOutOfZeroWaitsForEver) {
    attributes.timeout = 0;
    open();
    lose(Operation::write_only);
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(wire(a), "WRITE_ONLY:0");
    EXPECT_EQ(a.transport.next_deadline(), never);
}

TEST_F(Reliable, ALaterAckDoesNotCompleteAnUnansweredRead) {
    open();
    b.write(target, pattern(100, 9));
    lose(Operation::read_response_only);
    post(Opcode::read, 100);
    post(Opcode::write, 0);
    run(20us);
    EXPECT_EQ(wire(a), "READ_REQUEST:0 WRITE_ONLY:1 READ_REQUEST:0 WRITE_ONLY:1");
    EXPECT_EQ(results(a.sends), "1:SUCCESS 2:SUCCESS");
    EXPECT_EQ(a.read(source, 0, 100), pattern(100, 9));
    EXPECT_EQ(a.counter("implied_nak_seq_err"), 1);
}

TEST_F(Reliable, AReadIsRetriedFromItsMiddle) {
    open();
    b.write(target, pattern(4000, 9));
    lose([](const Packet& packet) { return packet.psn == roce::Psn{2}; });
    post(Opcode::read, 4000);
    run();
    ASSERT_EQ(a.sent.size(), 2);
    EXPECT_EQ(a.sent[1].packet().remote_address, target.address + 2048);
    EXPECT_EQ(a.sent[1].packet().dma_length, 4000 - 2048);
    EXPECT_TRUE(wire(b).ends_with("READ_RESPONSE_LAST:3 READ_RESPONSE_FIRST:2 READ_RESPONSE_LAST:3"));
    EXPECT_EQ(a.read(source, 0, 4000), pattern(4000, 9));
}

TEST_F(Reliable, AnAckNeverOvertakesAReadResponse) {
    open();
    post(Opcode::read, 8192);
    post(Opcode::write, 0);
    run();
    EXPECT_TRUE(wire(b).ends_with("READ_RESPONSE_LAST:7 ACK:8"));
    EXPECT_EQ(a.sent.size(), 2);
}

TEST_F(Reliable, ARepeatedAtomicIsAnsweredWithoutRunningTwice) {
    open();
    b.write(target, bytes_of(std::uint64_t{40}));
    lose(Operation::atomic_acknowledge);
    SendRequest add = request(Opcode::fetch_add, 8);
    add.swap_or_add = 2;
    post(add);
    run();
    EXPECT_EQ(wire(a), "FETCH_ADD:0 FETCH_ADD:0");
    EXPECT_EQ(load<std::uint64_t>(a.read(source).data()), 40);
    EXPECT_EQ(load<std::uint64_t>(b.read(target).data()), 42);
}

TEST_F(Reliable, ReadsBeyondTheLimitAndFencedRequestsWait) {
    attributes.max_reads_outgoing = 2;
    open();
    for (int count = 0; count < 3; ++count) post(Opcode::read, 8);
    SendRequest fenced = request(Opcode::write, 8);
    fenced.flags |= send_flags::fence;
    post(fenced);
    run(1500ns);
    EXPECT_EQ(wire(a), "READ_REQUEST:0 READ_REQUEST:1");
    run(2us);
    EXPECT_EQ(wire(a), "READ_REQUEST:2");
    run();
    EXPECT_EQ(wire(a), "WRITE_ONLY:3");
}

TEST_F(Reliable, AnRnrNakMakesTheRequesterWaitAsLongAsItSays) {
    attributes.min_rnr_timer = 14;
    open();
    post(Opcode::send, 8);
    run(100us);
    expect_message(1);
    run();
    ASSERT_EQ(a.sent.size(), 2);
    EXPECT_NEAR(to_microseconds(a.sent[1].time - a.sent[0].time), 1280 + 2, 0.1);
    EXPECT_EQ(wire(b), "RNR_NAK:0 ACK:0");
}

TEST_F(Reliable, RnrRetriesRunOut) {
    attributes.rnr_retry = 3;
    open();
    post(Opcode::send, 8);
    run();
    EXPECT_EQ(a.sent.size(), 4);
    EXPECT_EQ(results(a.sends), "1:RNR_RETRY_EXC_ERR");
    EXPECT_EQ(rules(a), "receiver-not-ready");
    EXPECT_EQ(b.state(qb), QpState::rts);
}

TEST_F(Reliable, EndlessRnrRetryDoesNotStallOtherQps) {
    open();
    post(Opcode::send, 8);
    run(1ms);
    EXPECT_GT(a.counter("rnr_nak_retry_err"), 50);
    open();
    post(Opcode::write, 60'000);
    run(10us);
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
}

TEST_F(Reliable, QpsTakeTurnsPacketByPacket) {
    open();
    post(Opcode::write, 2048);
    attributes.send_psn = 100;
    open();
    post(Opcode::write, 2048);
    run();
    EXPECT_EQ(wire(a), "WRITE_FIRST:0 WRITE_FIRST:100 WRITE_LAST:1 WRITE_LAST:101");
}

TEST_F(Reliable, TheLongestMessageStartsAtOnce) {
    attributes.path_mtu = 256;
    open();
    SendRequest write = request(Opcode::write, 1U << 31);
    sge() = {0, 1U << 31, a.transport.create_region(MrHandle{99}, {.kind = roce::RegionKind::physical}).value.local};
    post(write);
    ASSERT_TRUE(a.take(now));
    EXPECT_EQ(a.finish(now).value_or(Frame{}).packet().dma_length, 1U << 31);
}

TEST_F(Reliable, NoMoreThanHalfOfAllPsnsAreOutstanding) {
    attributes.path_mtu = 256;
    open();
    const roce::RegionSpec everything{.kind = roce::RegionKind::physical, .access = rights::all};
    SendRequest read = request(Opcode::read, 0);
    sge() = {0, 1U << 31, a.transport.create_region(MrHandle{99}, everything).value.local};
    post(read);
    post(Opcode::write, 8);
    EXPECT_TRUE(a.take(now));
    EXPECT_FALSE(a.take(now));
}

TEST_F(Reliable, TimeMayStepBack) {
    open();
    post(Opcode::write, 8);
    ASSERT_TRUE(a.take(5us));
    b.deliver(4us, a.finish(4500ns).value_or(Frame{}).bytes);
    a.transport.advance(3500ns);
    run();
    EXPECT_EQ(wire(a), "WRITE_ONLY:0");
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
}

} // namespace
} // namespace rnicsim::rig
