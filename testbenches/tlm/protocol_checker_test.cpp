#include <rnicsim/tlm/protocol_checker.hpp>
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <gtest/gtest-spi.h>

namespace rnicsim::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Stands on both sides of a checker, and answers as the case tells it to.
struct ScriptedPeer : SocketMonitor {
    std::function<tlm::tlm_sync_enum(Payload&, tlm::tlm_phase&, sc_core::sc_time&)> answer =
        [](Payload&, tlm::tlm_phase&, sc_core::sc_time&) { return tlm::TLM_ACCEPTED; };

    void b_transport(Payload& payload, sc_core::sc_time& delay) override {
        tlm::tlm_phase unused;
        answer(payload, unused, delay);
    }
    tlm::tlm_sync_enum nb_transport_fw(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) override {
        return answer(payload, phase, delay);
    }
    tlm::tlm_sync_enum nb_transport_bw(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) override {
        return answer(payload, phase, delay);
    }
    bool get_direct_mem_ptr(Payload&, tlm::tlm_dmi&) override { return true; }
    unsigned transport_dbg(Payload&) override { return 0; }
    void invalidate_direct_mem_ptr(sc_dt::uint64, sc_dt::uint64) override {}
};

class Checker : public Bench {
protected:
    Payload& write() { return Transaction::make(tlm::TLM_WRITE_COMMAND, 0, data); }
    void forward(Payload& payload, tlm::tlm_phase phase, Duration after = {}) {
        sc_core::sc_time delay = to_sc_time(after);
        checker.nb_transport_fw(payload, phase, delay);
    }
    void backward(Payload& payload, tlm::tlm_phase phase, Duration after = {}) {
        sc_core::sc_time delay = to_sc_time(after);
        checker.nb_transport_bw(payload, phase, delay);
    }
    void respond(Payload& payload) {
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        backward(payload, tlm::BEGIN_RESP);
    }
    void expect_violation(const char* text) { EXPECT_THAT(violations, ElementsAre(HasSubstr(text))); }

    std::array<std::uint8_t, 4> data{};
    Payload& first = write();
    Payload& second = write();
    ScriptedPeer target;
    ScriptedPeer initiator;
    std::vector<std::string> violations;
    ProtocolChecker checker{target, initiator, [this](const std::string& text) { violations.push_back(text); }};
};

BENCH_AT(Checker, AcceptsFourPhasesOfTwoOverlappingTransactions) {
    forward(first, tlm::BEGIN_REQ);
    backward(first, tlm::END_REQ);
    forward(second, tlm::BEGIN_REQ);
    respond(first);
    forward(first, tlm::END_RESP);
    respond(second);
    forward(second, tlm::END_RESP);
    EXPECT_THAT(violations, IsEmpty());
}

BENCH_AT(Checker, ReportsARequestBeforeThePreviousHasEnded) {
    forward(first, tlm::BEGIN_REQ);
    forward(second, tlm::BEGIN_REQ);
    expect_violation("before the previous END_REQ");
}

BENCH_AT(Checker, ReportsAResponseBeforeThePreviousHasEnded) {
    forward(first, tlm::BEGIN_REQ);
    respond(first);
    forward(second, tlm::BEGIN_REQ);
    respond(second);
    expect_violation("before the previous END_RESP");
}

BENCH_AT(Checker, ReportsPhasesOutOfOrderOrFromTheWrongSide) {
    backward(first, tlm::END_REQ);
    forward(first, tlm::BEGIN_REQ);
    forward(first, tlm::END_REQ);
    forward(first, tlm::END_RESP);
    EXPECT_THAT(violations, ElementsAre(HasSubstr("not in flight"), HasSubstr("wrong side"), HasSubstr("out of order"),
                                        HasSubstr("no status")));
}

BENCH_AT(Checker, ReportsTimeGoingBackwards) {
    forward(first, tlm::BEGIN_REQ, 10ns);
    backward(first, tlm::END_REQ, 9ns);
    expect_violation("backwards");
}

BENCH_AT(Checker, ReportsWriteDataChangedInFlight) {
    forward(first, tlm::BEGIN_REQ);
    data[2] = 1;
    respond(first);
    expect_violation("changed in flight");
}

BENCH_AT(Checker, ReportsACallBackFromWithinACall) {
    target.answer = [this](Payload& payload, tlm::tlm_phase&, sc_core::sc_time&) {
        backward(payload, tlm::END_REQ);
        return tlm::TLM_ACCEPTED;
    };
    forward(first, tlm::BEGIN_REQ);
    expect_violation("opposite path");
}

BENCH_AT(Checker, ReportsAWaitInANonBlockingCall) {
    target.answer = [](Payload&, tlm::tlm_phase&, sc_core::sc_time&) {
        wait_for(1ns);
        return tlm::TLM_ACCEPTED;
    };
    forward(first, tlm::BEGIN_REQ);
    expect_violation("waited");
}

BENCH_LT(Checker, ReportsABlockingCallThatReturnsWithoutAStatus) {
    sc_core::sc_time delay;
    checker.b_transport(first, delay);
    expect_violation("no status");
}

BENCH_LT(Checker, ReportsADmiGrantWithoutAPointer) {
    tlm::tlm_dmi dmi;
    checker.get_direct_mem_ptr(first, dmi);
    expect_violation("DMI grant");
}

struct Complainer : Module {
    explicit Complainer(const sc_core::sc_module_name& name) : Module(name) {}
    using Module::diagnose;
};

class Fixture : public Bench {
protected:
    Fixture() { initiator.socket.bind(target.socket); }
    Complainer complainer{"complainer"};
    Initiator initiator{"initiator"};
    Target target{"target"};
};

BENCH(Fixture, FailsTheCaseOnAViolationAtAnySocket) {
    target.status = tlm::TLM_INCOMPLETE_RESPONSE;
    testing::TestPartResultArray failures;
    {
        const testing::ScopedFakeTestPartResultReporter catcher(&failures);
        initiator.write32(0, 1);
    }
    ASSERT_EQ(failures.size(), 2);
    EXPECT_THAT(failures.GetTestPartResult(0).message(), HasSubstr("target.socket"));
    EXPECT_THAT(failures.GetTestPartResult(1).message(), HasSubstr("initiator.socket"));
}

BENCH_AT(Fixture, FailsTheCaseOnADiagnosisUnlessItIsExpected) {
    expect_diagnosis("expected-rule");
    complainer.diagnose({.rule = "expected-rule"});
    EXPECT_NONFATAL_FAILURE(complainer.diagnose({.rule = "other-rule"}), "other-rule");
}

TEST_F(Fixture, FailsTheCaseWhenTheBodyOutlastsTheTimeLimit) {
    time_limit = 1us;
    EXPECT_NONFATAL_FAILURE(run([] { wait_for(2us); }), "still waiting");
}

} // namespace
} // namespace rnicsim::bench
