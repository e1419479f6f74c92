// Our sockets against peers made of stock TLM sockets, which take each path that the base protocol allows.
#include <support/bench.hpp>
#include <support/endpoints.hpp>

#include <tlm_utils/peq_with_cb_and_phase.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

namespace rnicsim::bench {
namespace {

using testing::ElementsAre;

/// Is busy with a request for 10 ns, and responds after 30 ns unless its response also ends the request.
struct ForeignTarget : sc_core::sc_module {
    enum class Style { four_calls, end_request_on_return, response_only, response_on_return };

    tlm_utils::simple_target_socket<ForeignTarget> socket{"socket"};
    Style style = Style::four_calls;
    std::vector<Time> requests;

    explicit ForeignTarget(const sc_core::sc_module_name& name) : sc_module(name) {
        socket.register_nb_transport_fw(this, &ForeignTarget::forward);
        socket.register_b_transport(this, &ForeignTarget::blocking);
    }

    void blocking(Payload& payload, sc_core::sc_time& delay) {
        wait(std::exchange(delay, {}) + to_sc_time(30ns));
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
    }

    tlm::tlm_sync_enum forward(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) {
        if (phase == tlm::END_RESP) return tlm::TLM_COMPLETED;
        requests.push_back(kernel_time() + from_sc_time(delay));
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        if (style == Style::four_calls) later.notify(payload, tlm::END_REQ, delay + to_sc_time(10ns));
        if (style != Style::response_on_return) later.notify(payload, tlm::BEGIN_RESP, delay + to_sc_time(30ns));
        if (style == Style::four_calls || style == Style::response_only) return tlm::TLM_ACCEPTED;
        phase = style == Style::response_on_return ? tlm::BEGIN_RESP : tlm::END_REQ;
        delay += to_sc_time(style == Style::response_on_return ? 30ns : 10ns);
        return tlm::TLM_UPDATED;
    }

    void backward(Payload& payload, const tlm::tlm_phase& due) {
        tlm::tlm_phase phase = due;
        sc_core::sc_time delay;
        socket->nb_transport_bw(payload, phase, delay);
    }

    tlm_utils::peq_with_cb_and_phase<ForeignTarget> later{this, &ForeignTarget::backward};
};

class OurInitiator : public Bench {
protected:
    OurInitiator() { initiator.socket.bind(target.socket); }
    void send_three(ForeignTarget::Style style) {
        target.style = style;
        for (std::uint32_t i = 0; i < 3; ++i) initiator.post_write(i, bytes_of(i));
        initiator.wait_for_responses();
    }

    Initiator initiator{"initiator"};
    ForeignTarget target{"target"};
};

BENCH_AT(OurInitiator, SendsTheNextRequestWhenEndRequestComes) {
    send_three(ForeignTarget::Style::four_calls);
    EXPECT_THAT(target.requests, ElementsAre(0ns, 10ns, 20ns));
    EXPECT_THAT(times_of(initiator.responses), ElementsAre(30ns, 40ns, 50ns));
}

BENCH_AT(OurInitiator, HonoursTheDelayOfAnEndRequestOnTheReturnPath) {
    send_three(ForeignTarget::Style::end_request_on_return);
    EXPECT_THAT(target.requests, ElementsAre(0ns, 10ns, 20ns));
}

BENCH_AT(OurInitiator, TakesAResponseAsTheEndOfItsRequest) {
    send_three(ForeignTarget::Style::response_only);
    EXPECT_THAT(target.requests, ElementsAre(0ns, 30ns, 60ns));
}

BENCH_AT(OurInitiator, EndsAResponseThatCameOnTheReturnPath) {
    send_three(ForeignTarget::Style::response_on_return);
    EXPECT_THAT(times_of(initiator.responses), ElementsAre(30ns, 60ns, 90ns));
}

BENCH_LT(OurInitiator, LetsATargetWaitInsideBlockingTransport) {
    send_three({});
    EXPECT_THAT(times_of(initiator.responses), ElementsAre(30ns, 60ns, 90ns));
}

/// Takes 20 ns to accept each response.
struct ForeignInitiator : sc_core::sc_module {
    tlm_utils::simple_initiator_socket<ForeignInitiator> socket{"socket"};
    bool ends_on_return_path = false;
    std::vector<Time> responses;
    std::array<std::uint8_t, 4> data{};

    explicit ForeignInitiator(const sc_core::sc_module_name& name) : sc_module(name) {
        socket.register_nb_transport_bw(this, &ForeignInitiator::backward);
    }

    Payload& request() { return Transaction::make(tlm::TLM_WRITE_COMMAND, 0, data); }

    void forward(Payload& payload, const tlm::tlm_phase& due) {
        tlm::tlm_phase phase = due;
        sc_core::sc_time delay;
        socket->nb_transport_fw(payload, phase, delay);
    }

    tlm::tlm_sync_enum backward(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay) {
        responses.push_back(kernel_time() + from_sc_time(delay));
        if (!ends_on_return_path) {
            later.notify(payload, tlm::END_RESP, delay + to_sc_time(20ns));
            return tlm::TLM_ACCEPTED;
        }
        phase = tlm::END_RESP;
        delay += to_sc_time(20ns);
        return tlm::TLM_UPDATED;
    }

    tlm_utils::peq_with_cb_and_phase<ForeignInitiator> later{this, &ForeignInitiator::forward};
};

class OurTarget : public Bench {
protected:
    OurTarget() { initiator.socket.bind(target.socket); }
    void answer_three_at_once() {
        target.holding = true;
        for (int i = 0; i < 3; ++i) initiator.forward(initiator.request(), tlm::BEGIN_REQ);
        target.release();
        wait_for(1us);
    }

    ForeignInitiator initiator{"initiator"};
    Target target{"target"};
};

BENCH_AT(OurTarget, SendsTheNextResponseWhenEndResponseComes) {
    answer_three_at_once();
    EXPECT_THAT(initiator.responses, ElementsAre(0ns, 20ns, 40ns));
}

BENCH_AT(OurTarget, HonoursTheDelayOfAnEndResponseOnTheReturnPath) {
    initiator.ends_on_return_path = true;
    answer_three_at_once();
    EXPECT_THAT(initiator.responses, ElementsAre(0ns, 20ns, 40ns));
}

BENCH_AT(OurTarget, DoesNotCallBackFromWithinAForwardCall) {
    target.holding = true;
    initiator.forward(initiator.request(), tlm::BEGIN_REQ);
    target.on_request = [this](Payload&, Time) { target.release(); };
    initiator.forward(initiator.request(), tlm::BEGIN_REQ);
    wait_for(1us);
    EXPECT_THAT(initiator.responses, ElementsAre(0ns, 20ns));
}

BENCH(OurTarget, BlocksABlockingCallUntilItResponds) {
    target.holding = true;
    Timer release([this] { target.release(); });
    release.wake_at(5us);
    sc_core::sc_time delay;
    initiator.socket->b_transport(initiator.request(), delay);
    EXPECT_EQ(kernel_time() + from_sc_time(delay), 5us);
}

/// Sends its next request from the handler of the previous response.
struct Chain : Module {
    InitiatorSocket socket{"socket", [this](Payload& payload, Time at) {
                               responses.push_back(at);
                               payload.release();
                               if (responses.size() < 2) send(at);
                           }};
    std::vector<Time> responses;

    explicit Chain(const sc_core::sc_module_name& name) : Module(name) {}
    void send(Time at) { socket.send(Transaction::make(tlm::TLM_IGNORE_COMMAND, 0, {}), at); }
};

class OurSockets : public Bench {};

TEST_F(OurSockets, DoNotCallForwardFromWithinABackwardCall) {
    Chain chain("chain");
    ForeignTarget target("target");
    chain.socket.bind(target.socket);
    run([&] {
        chain.send(0ns);
        wait_for(1us);
    });
    EXPECT_THAT(chain.responses, ElementsAre(30ns, 60ns));
}

TEST_BOTH_TIMINGS(OurSockets, CarryDataAndAnnotatedTime) {
    Initiator initiator("initiator");
    Initiator unbound("unbound");
    Target target("target");
    initiator.socket.bind(target.socket);
    target.latency = 7ns;
    run([&] {
        EXPECT_EQ(initiator.write32(0xffe, 0x11223344).at, 7ns);
        EXPECT_EQ(initiator.read32(0xffe), 0x11223344);
        EXPECT_EQ(unbound.write32(0, 0).status, tlm::TLM_ADDRESS_ERROR_RESPONSE);
    });
}

} // namespace
} // namespace rnicsim::bench
