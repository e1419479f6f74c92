#include "fixture.hpp"

namespace rnicsim::rig {
namespace {

using Unreliable = TransportBench;

TEST_F(Unreliable, AGapCostsOneMessageAndItsReceiveIsUsedAgain) {
    open(QpType::uc);
    expect_message(1);
    lose(roce::Operation::send_middle);
    post(Opcode::send, 3000);
    post(Opcode::send, 2500);
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS 2:SUCCESS");
    EXPECT_EQ(b.receives.at(0).length, 2500);
    EXPECT_TRUE(arrived(2500));
    EXPECT_EQ(wire(b), "");
}

TEST_F(Unreliable, ABadWriteIsDroppedAndTheQpLives) {
    open(QpType::uc);
    SendRequest write = request(Opcode::write, 3000);
    write.remote_key = {};
    post(write);
    post(Opcode::write, 1500);
    run();
    EXPECT_EQ(rules(b), "rkey-unknown");
    EXPECT_TRUE(arrived(1500));
}

TEST_F(Unreliable, ASendErrorStopsOnlyTheSendQueue) {
    open(QpType::uc);
    a.post_receive(qa, 9, {});
    post(Opcode::write, 8);
    post(Opcode::read, 8);
    post(Opcode::write, 8);
    b.post(qb, {});
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS 2:LOC_QP_OP_ERR 3:WR_FLUSH_ERR");
    EXPECT_EQ(rules(a), "opcode-for-qp-type");
    EXPECT_EQ(a.state(qa), QpState::sqe);
    EXPECT_EQ(results(a.receives), "9:SUCCESS");
    a.move(qa, QpState::rts);
    post(Opcode::write, 100);
    run();
    EXPECT_TRUE(arrived(100));
}

class Datagrams : public TransportBench {
protected:
    Datagrams() : TransportBench({.pkeys = {0xffff, 0x0005, 0x8005}}) { open(QpType::ud); }

    void use_pkeys(std::uint16_t at_a, std::uint16_t at_b) {
        a.transport.modify_qp(qa.handle, qp_mask::pkey_index, {.pkey_index = at_a});
        b.transport.modify_qp(qb.handle, qp_mask::pkey_index, {.pkey_index = at_b});
    }
};

TEST_F(Datagrams, AReceiveStartsWithFortyBytesThatEndInTheIpv4Header) {
    expect_message(1);
    post(Opcode::send_with_immediate, 4096);
    run();
    const Completion completion = b.receives.at(0);
    EXPECT_EQ(completion.length, 4136);
    EXPECT_EQ(completion.source_qp, qa.number);
    EXPECT_EQ(completion.source_mac, a.mac);
    EXPECT_EQ(completion.flags, completion_flags::has_grh | completion_flags::has_immediate);
    EXPECT_EQ(b.read(target, 20, 20), Data(&a.sent[0].bytes[14], &a.sent[0].bytes[34]));
    EXPECT_TRUE(arrived(4096, 40));
}

TEST_F(Datagrams, OneThatFindsNoReceiveIsCountedAndOneTooLongFailsOnlyItsReceive) {
    post(Opcode::send, 8);
    run();
    EXPECT_EQ(b.counter("out_of_buffer"), 1);
    expect_message(1, 47);
    expect_message(2, 48);
    post(Opcode::send, 8);
    post(Opcode::send, 8);
    run();
    EXPECT_EQ(results(b.receives), "1:LOC_LEN_ERR 2:SUCCESS");
    EXPECT_EQ(rules(b), "receive-length");
}

TEST_F(Datagrams, OneLongerThanTheMtuOrFromAnUnboundGidFails) {
    post(Opcode::send, 4097);
    run();
    a.move(qa, QpState::rts);
    SendRequest send = request(Opcode::send, 8);
    send.datagram.address.source_gid_index = 7;
    post(send);
    run();
    EXPECT_EQ(results(a.sends), "1:LOC_LEN_ERR 2:LOC_QP_OP_ERR");
    EXPECT_EQ(rules(a), "datagram-length gid-unbound");
}

TEST_F(Datagrams, TheQkeyMustMatchAndItsTopBitMeansTheSendersOwn) {
    expect_message(1);
    for (const std::uint32_t key : {qkey + 1, 0x80000000}) {
        SendRequest send = request(Opcode::send, 8);
        send.datagram.qkey = key;
        post(send);
    }
    run();
    EXPECT_EQ(rules(b), "qkey-mismatch");
    EXPECT_EQ(b.transport.query_port().bad_qkeys, 1);
    EXPECT_EQ(results(b.receives), "1:SUCCESS");
}

TEST_F(Datagrams, PkeysMustShareAPartitionAndOneBeAFullMember) {
    expect_message(1);
    for (const std::uint16_t sender : {0, 1, 2}) {
        EXPECT_EQ(results(b.receives), "");
        use_pkeys(sender, 1);
        post(Opcode::send, 8);
        run();
    }
    EXPECT_EQ(results(b.receives), "1:SUCCESS");
    EXPECT_EQ(b.transport.query_port().bad_pkeys, 2);
}

TEST_F(Datagrams, TheGsiIsQpOneWithItsOwnQkeyAndEveryPkey) {
    open(QpType::gsi);
    EXPECT_EQ(qb.number, QpNumber{1});
    EXPECT_EQ(b.transport.create_qp({.handle = QpHandle{40}, .type = QpType::gsi}).error, Error::busy);
    use_pkeys(1, 0);
    expect_message(1);
    post(Opcode::send, 256);
    run();
    EXPECT_EQ(a.sent.at(0).packet().qkey, 0x80010000);
    EXPECT_EQ(b.receives.at(0).pkey_index, 2);
}

TEST_F(Datagrams, MulticastReachesEveryAttachedQpOnceIncludingTheSenders) {
    const Gid group = ipv4_gid(0xef010203);
    const Qp first = qb;
    open(QpType::ud);
    for (const Qp member : {first, qb, qb}) {
        EXPECT_EQ(b.transport.attach_multicast(member.handle, group), Error::none);
        b.post_receive(member, raw(member.handle), {target.sge(0, 100)});
    }
    a.transport.attach_multicast(qa.handle, group);
    a.post_receive(qa, 9, {source.sge(1000, 100)});
    SendRequest send = request(Opcode::send, 8);
    send.datagram = {{.destination = group}, multicast_qp_number, qkey};
    post(send);
    run();
    EXPECT_EQ(a.sent.at(0).packet().route.destination_mac, (MacAddress{0x01, 0x00, 0x5e, 1, 2, 3}));
    EXPECT_EQ(results(b.receives), "1:SUCCESS 2:SUCCESS");
    EXPECT_EQ(results(a.receives), "9:SUCCESS");

    EXPECT_EQ(b.transport.detach_multicast(qb.handle, group), Error::none);
    EXPECT_EQ(b.transport.detach_multicast(qb.handle, group), Error::invalid);
    post(send);
    run();
    EXPECT_EQ(results(b.receives), "");
}

} // namespace
} // namespace rnicsim::rig
