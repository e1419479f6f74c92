#include "fixture.hpp"

namespace rnicsim::rig {
namespace {

class Errors : public TransportBench {
protected:
    /// Runs one request on a fresh connection, and returns its result and the rules that either end saw broken.
    std::string outcome(Opcode opcode, std::uint32_t length, const std::function<void(SendRequest&)>& spoil) {
        open();
        SendRequest spoiled = request(opcode, length);
        spoil(spoiled);
        post(spoiled);
        run();
        EXPECT_EQ(a.state(qa), QpState::error);
        return results(a.sends) + " " + rules(a) + rules(b);
    }
};

TEST_F(Errors, BadLocalKeysAreProtectionErrorsAndNothingIsSent) {
    const Buffer foreign = a.make_buffer(4096, rights::all, PdHandle{5});
    const Buffer read_only = a.make_buffer(4096, 0);
    EXPECT_EQ(outcome(Opcode::write, 8, [&](auto&) { sge().key = MemoryKey{0}; }), "1:LOC_PROT_ERR lkey-unknown");
    EXPECT_EQ(outcome(Opcode::write, buffer_bytes + 1, [](auto&) {}), "1:LOC_PROT_ERR lkey-range");
    EXPECT_EQ(outcome(Opcode::write, 8, [&](auto&) { sge().address = -4; }), "1:LOC_PROT_ERR lkey-range");
    EXPECT_EQ(outcome(Opcode::send, 8, [&](auto&) { sge() = foreign.sge(0, 8); }), "1:LOC_PROT_ERR lkey-pd");
    EXPECT_EQ(outcome(Opcode::read, 8, [&](auto&) { sge() = read_only.sge(0, 8); }), "1:LOC_PROT_ERR lkey-rights");
    EXPECT_EQ(wire(a), "");
}

TEST_F(Errors, ADiagnosisSaysWhatToFix) {
    open();
    post(Opcode::write, buffer_bytes + 4096);
    run();
    ASSERT_EQ(a.diagnoses.size(), 1);
    EXPECT_EQ(a.diagnoses[0].subject, "QP 18, send slot 0, SGE 0");
    EXPECT_EQ(a.diagnoses[0].detail,
              "0x7f0000000238 + 69632 bytes ends 4096 bytes past MR 0x101 (0x7f0000000238 + 65536)");
    EXPECT_EQ(a.diagnoses[0].reaction, "completed with LOC_PROT_ERR; the QP is now in ERR");
    EXPECT_EQ(rules(a), "lkey-range");
}

TEST_F(Errors, ImpossibleLengthsAndCountsAreRefused) {
    const Data data(513);
    const std::vector<Sge> five(5, source.sge(0, 1));
    EXPECT_EQ(outcome(Opcode::write, (1U << 31) + 1, [](auto&) {}), "1:LOC_LEN_ERR message-length");
    EXPECT_EQ(outcome(Opcode::fetch_add, 4, [](auto&) {}), "1:LOC_LEN_ERR atomic-length");
    EXPECT_EQ(outcome(Opcode::send, 0,
                      [&](auto& send) {
                          send = {1, Opcode::send, send_flags::inline_data, {}, data};
                      }),
              "1:LOC_LEN_ERR inline-length");
    EXPECT_EQ(outcome(Opcode::send, 0, [&](auto& send) { send.sges = five; }), "1:LOC_QP_OP_ERR sge-count");
    EXPECT_EQ(outcome(Opcode::receive, 0, [](auto&) {}), "1:LOC_QP_OP_ERR opcode-for-qp-type");
    attributes.max_reads_outgoing = 0;
    EXPECT_EQ(outcome(Opcode::read, 8, [](auto&) {}), "1:LOC_QP_OP_ERR read-depth");
}

TEST_F(Errors, BadRemoteKeysAreAccessErrorsAtBothEnds) {
    const Buffer foreign = b.make_buffer(4096, rights::all, PdHandle{5});
    const Buffer local_only = b.make_buffer(4096, rights::local_write);
    const auto aim_at = [](const Buffer& buffer) {
        return [&buffer](SendRequest& request) {
            request.remote_address = buffer.address;
            request.remote_key = buffer.key;
        };
    };
    EXPECT_EQ(outcome(Opcode::write, 8, [](auto& write) { write.remote_key = {}; }), "1:REM_ACCESS_ERR rkey-unknown");
    EXPECT_EQ(events(b), "QP_ACCESS_ERR");
    EXPECT_EQ(b.state(qb), QpState::error);
    EXPECT_EQ(outcome(Opcode::write, buffer_bytes, [](auto& write) { ++write.remote_address; }),
              "1:REM_ACCESS_ERR rkey-range");
    EXPECT_EQ(outcome(Opcode::write, 8, aim_at(foreign)), "1:REM_ACCESS_ERR rkey-pd");
    for (const Opcode opcode : {Opcode::write, Opcode::read, Opcode::compare_swap})
        EXPECT_EQ(outcome(opcode, 8, aim_at(local_only)), "1:REM_ACCESS_ERR rkey-rights");
    EXPECT_EQ(b.read(target), Data(buffer_bytes));
}

TEST_F(Errors, ABadWriteWithImmediateFailsTheReceiveThatItTook) {
    EXPECT_EQ(outcome(Opcode::write_with_immediate, 8,
                      [&](auto& write) {
                          expect_message(5);
                          write.remote_key = {};
                      }),
              "1:REM_ACCESS_ERR rkey-unknown");
    EXPECT_EQ(results(b.receives), "5:LOC_ACCESS_ERR");
}

TEST_F(Errors, InvalidRequestsRaiseTheRequestErrorEvent) {
    EXPECT_EQ(outcome(Opcode::fetch_add, 8, [](auto& add) { add.remote_address += 4; }),
              "1:REM_INV_REQ_ERR atomic-alignment");
    EXPECT_EQ(events(b), "QP_REQ_ERR");
    attributes.max_reads_incoming = 0;
    EXPECT_EQ(outcome(Opcode::read, 8, [](auto&) {}), "1:REM_INV_REQ_ERR responder-depth");
    attributes.access = rights::remote_read;
    EXPECT_EQ(outcome(Opcode::write, 8, [](auto&) {}), "1:REM_INV_REQ_ERR qp-rights");
}

TEST_F(Errors, MalformedRequestsAreInvalid) {
    rewrite([](roce::Packet& packet) { ++packet.dma_length; });
    EXPECT_EQ(outcome(Opcode::write, 8, [](auto&) {}), "1:REM_INV_REQ_ERR request-length");
    for (const int opcode : {0x07, 0x1f}) {
        rewrite([opcode](roce::Packet& packet) {
            if (packet.info().is_request()) packet.opcode = static_cast<roce::PacketOpcode>(opcode);
        });
        EXPECT_EQ(outcome(Opcode::write, 1024, [](auto&) {}), "1:REM_INV_REQ_ERR request-opcode");
    }
}

TEST_F(Errors, ReadsBeforeAFatalNakAreStillAnswered) {
    open();
    post(Opcode::read, 8192);
    SendRequest write = request(Opcode::write, 8);
    write.remote_key = {};
    post(write);
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS 2:REM_ACCESS_ERR");
    EXPECT_EQ(rules(b), "rkey-unknown");
}

TEST_F(Errors, ABadReceiveRequestFailsBothEnds) {
    EXPECT_EQ(outcome(Opcode::send, 2000, [&](auto&) { expect_message(5, 1999); }), "1:REM_INV_REQ_ERR receive-length");
    EXPECT_EQ(results(b.receives), "5:LOC_LEN_ERR");
    EXPECT_EQ(outcome(Opcode::send, 8,
                      [&](auto&) {
                          b.post_receive(qb, 6, {{target.address, 8, {}}});
                      }),
              "1:REM_OP_ERR lkey-unknown");
    EXPECT_EQ(results(b.receives), "6:LOC_PROT_ERR");
    EXPECT_EQ(outcome(Opcode::send, 8, [&](auto&) { b.post_receive(qb, 7, std::vector(5, target.sge(0, 8))); }),
              "1:REM_OP_ERR sge-count");
    EXPECT_EQ(results(b.receives), "7:LOC_QP_OP_ERR");
}

TEST_F(Errors, AResponseThatDoesNotFitItsRequestIsBad) {
    rewrite([](roce::Packet& packet) { packet.dma_length = 4; });
    EXPECT_EQ(outcome(Opcode::read, 8, [](auto&) {}), "1:BAD_RESP_ERR response-length");
    rewrite([](roce::Packet& packet) {
        if (packet.info().is_response())
            packet.opcode = opcode_of(roce::Service::rc, roce::Operation::atomic_acknowledge);
    });
    EXPECT_EQ(outcome(Opcode::write, 8, [](auto&) {}), "1:BAD_RESP_ERR response-opcode");
}

TEST_F(Errors, AFailedDmaReadFailsTheQp) {
    b.reads_fail = true;
    EXPECT_EQ(outcome(Opcode::read, 4000, [](auto&) {}), "1:REM_OP_ERR dma-read");
    EXPECT_EQ(outcome(Opcode::fetch_add, 8, [](auto&) {}), "1:REM_OP_ERR dma-read");
    EXPECT_EQ(events(b), "QP_FATAL QP_FATAL");
    a.reads_fail = true;
    EXPECT_EQ(outcome(Opcode::write, 4000, [](auto&) {}), "1:LOC_PROT_ERR dma-read");
}

TEST_F(Errors, ABadRequestFailsInItsTurnEvenIfUnsignalled) {
    open();
    post(Opcode::write, 4000);
    a.transport.post_send(qa.handle, {.id = 9, .flags = 0}, {.fault = Status::local_qp_operation_error}, {});
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS 9:LOC_QP_OP_ERR 2:WR_FLUSH_ERR");
    EXPECT_EQ(a.counter("req_cqe_error"), 2);
    EXPECT_EQ(a.counter("req_cqe_flush_error"), 1);
}

using States = TransportBench;

TEST_F(States, RequestsPostedAfterTheErrorStateAreFlushedInOrder) {
    open();
    post(Opcode::send, 8);
    a.post_receive(qa, 11, {});
    a.move(qa, QpState::error);
    post(Opcode::read, 8);
    a.post_receive(qa, 12, {});
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(results(a.sends), "1:WR_FLUSH_ERR 2:WR_FLUSH_ERR 3:WR_FLUSH_ERR");
    EXPECT_EQ(results(a.receives), "11:WR_FLUSH_ERR 12:WR_FLUSH_ERR");
    EXPECT_EQ(wire(a), "");
}

TEST_F(States, ASendPostedBeforeRtsIsReportedAndWaits) {
    qa = a.make_qp();
    qb = b.make_qp();
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(rules(a), "send-before-rts");
    EXPECT_EQ(wire(a), "");
    connect(qa, qb);
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
}

TEST_F(States, PostsInResetAreReportedAndFlushed) {
    open();
    a.move(qa, QpState::reset);
    post(Opcode::write, 8);
    a.post_receive(qa, 2, {});
    EXPECT_EQ(rules(a), "send-before-rts receive-in-reset");
    EXPECT_EQ(results(a.sends) + " " + results(a.receives), "1:WR_FLUSH_ERR 2:WR_FLUSH_ERR");
}

TEST_F(States, TheFirstPacketInRtrEstablishesCommunication) {
    open();
    b.move(qb, QpState::rtr);
    post(Opcode::write, 4000);
    run();
    EXPECT_EQ(events(b), "COMM_EST");
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
}

TEST_F(States, ADrainFinishesWhatHasStartedAndHoldsTheRest) {
    open();
    post(Opcode::write, 30'000);
    post(Opcode::write, 8);
    run(100ns);
    a.transport.modify_qp(qa.handle, qp_mask::state | qp_mask::notify_when_drained,
                          {.state = QpState::sqd, .notify_when_drained = 1});
    EXPECT_EQ(a.transport.query_qp(qa.handle).draining, 1);
    EXPECT_EQ(events(a), "");
    run();
    EXPECT_EQ(events(a), "SQ_DRAINED");
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
    a.move(qa, QpState::rts);
    run();
    EXPECT_EQ(results(a.sends), "2:SUCCESS");
}

TEST_F(States, PacketsTakenBeforeAResetFailureOrDestructionAreNotSent) {
    const std::vector<std::function<void()>> endings{[&] { a.move(qa, QpState::reset); },
                                                     [&] { a.transport.destroy_qp(qa.handle); },
                                                     [&] { a.move(qa, QpState::error); }};
    for (const auto& end : endings) {
        open();
        post(Opcode::write, 4000);
        ASSERT_TRUE(a.take(now) && a.take(now));
        end();
        run();
    }
    EXPECT_EQ(wire(a), "");
    EXPECT_EQ(results(a.sends), "1:WR_FLUSH_ERR");
}

TEST_F(States, AMessageIsAcknowledgedEvenIfItsQpIsDestroyedAtOnce) {
    open();
    post(Opcode::write, 8);
    ASSERT_TRUE(a.take(now));
    b.deliver(now, a.finish(now).value_or(Frame{}).bytes);
    b.transport.destroy_qp(qb.handle);
    run();
    EXPECT_EQ(results(a.sends), "1:SUCCESS");
}

TEST_F(States, AReusedHandleGetsAnotherQpNumber) {
    open();
    b.transport.destroy_qp(qb.handle);
    const Qp again{qb.handle, b.transport.create_qp({.handle = qb.handle}).value};
    EXPECT_NE(again.number, qb.number);
    aim(b, again, a, qa, attributes);
    post(Opcode::write, 8);
    run();
    EXPECT_EQ(results(a.sends), "1:RETRY_EXC_ERR");
}

TEST_F(States, TheLinkRaisesAnEventOnEachChange) {
    for (const bool up : {true, false, false, true}) a.transport.set_link_up(up);
    EXPECT_EQ(events(a), "PORT_ERR PORT_ACTIVE");
    EXPECT_EQ(a.counter("link_downed"), 1);
}

class SharedReceives : public TransportBench {
protected:
    static constexpr SrqHandle srq{3};

    SharedReceives() {
        b.transport.create_srq({.handle = srq, .requests = 8, .sges = 1});
        for (std::uint32_t id = 0; id < 4; ++id) {
            const Sge room = target.sge(id * 8192, 4096);
            b.transport.post_shared_receive(srq, {id, {&room, 1}}, {id});
        }
    }
};

TEST_F(SharedReceives, TheLimitEventFiresOnceWhenFewerAreLeft) {
    open({.srq = srq});
    b.transport.set_srq_limit(srq, 3);
    for (const char* expected : {"", "SRQ_LIMIT_REACHED", ""}) {
        post(Opcode::send, 8);
        run();
        EXPECT_EQ(events(b), expected);
    }
    EXPECT_EQ(b.transport.srq_limit(srq), 0);
}

TEST_F(SharedReceives, OneQpFailsAndTheOthersCarryOn) {
    open({.srq = srq});
    post(Opcode::send, 5000);
    open({.srq = srq});
    post(Opcode::send, 4000);
    post(Opcode::send, 4000);
    run();
    EXPECT_EQ(results(b.receives), "1:SUCCESS 0:LOC_LEN_ERR 2:SUCCESS");
    EXPECT_EQ(events(b), "QP_LAST_WQE_REACHED");
    EXPECT_EQ(rules(b), "receive-length");
    EXPECT_TRUE(arrived(4000, 8192));
}

TEST_F(SharedReceives, AQpOnAnSrqTakesNoReceivesOfItsOwn) {
    open({.srq = srq});
    expect_message(9);
    EXPECT_EQ(results(b.receives), "9:WR_FLUSH_ERR");
    EXPECT_EQ(rules(b), "receive-with-srq");
}

} // namespace
} // namespace rnicsim::rig
