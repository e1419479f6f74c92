/// The times and events here are those of Linux 6.12.
#include "protocol_rig.hpp"

#include <gmock/gmock.h>

namespace rnicsim::exec {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class Protocol : public testing::Test, protected ProtocolRig {
protected:
    using Events = std::vector<std::pair<std::uint32_t, int>>;

    /// The type and status of each.
    static Events drain(EventChannel& channel) {
        Events events;
        for (; channel.size() != 0; channel.pop())
            events.emplace_back(channel.front().content.event, channel.front().content.status);
        return events;
    }

    static CmMessage message_in(const Mad& mad) { return decode(mad.bytes).value_or(CmMessage{}); }

    /// Delivers until the wire is empty, and names what has crossed it.
    std::string exchange() {
        std::string names;
        while (!wire.empty()) {
            const Mad mad = take();
            names += (names.empty() ? "" : " ") + std::string(name_of(message_in(mad).type));
            deliver(mad);
        }
        return names;
    }

    /// Loses all that is sent until nothing waits any more, and counts it.
    std::size_t lose_all() {
        while (time_out()) {
        }
        return std::exchange(wire, {}).size();
    }

    CmId& take_request() {
        if (server_events.size() == 0) throw std::runtime_error("no request");
        CmId& server = *ids.find(server_events.front().content.id);
        server_events.pop();
        return server;
    }

    /// The server has had the request, and its reply is on the wire.
    std::pair<CmId&, CmId&> accepted() {
        listen();
        CmId& client = connect();
        exchange();
        CmId& server = take_request();
        accept(server);
        return {client, server};
    }

    std::pair<CmId&, CmId&> established() {
        const auto ends = accepted();
        exchange();
        protocol.accept(ends.first, {});
        exchange();
        EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::connect_response, 0)));
        EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::established, 0)));
        return ends;
    }

    /// Changes the request on its way, and returns the reason of the rejection.
    int rejection_of(const std::function<void(CmMessage&)>& change) {
        connect();
        const Mad mad = take();
        CmMessage request = message_in(mad);
        change(request);
        deliver({mad.route, encode(request)});
        EXPECT_EQ(exchange(), "REJ");
        return drain(client_events).at(0).second;
    }

    static int error_of(const std::function<void()>& call) {
        try {
            call();
        } catch (const Refusal& refusal) {
            return refusal.error;
        }
        return 0;
    }
};

TEST_F(Protocol, BothEndsAgreeOnTheQpsAttributes) {
    const auto [client, server] = established();
    const auto rtr = [](const CmId& id) { return qp_attributes_of(id, raw(QpState::rtr)); };
    const auto rts = [](const CmId& id) { return qp_attributes_of(id, raw(QpState::rts)); };
    EXPECT_EQ(std::tuple(rtr(client).dest_qp_num, rtr(server).dest_qp_num), std::tuple(33, 17));
    EXPECT_EQ(rts(client).sq_psn, rtr(server).rq_psn);
    EXPECT_EQ(rts(server).sq_psn, rtr(client).rq_psn);
    EXPECT_EQ(std::tuple(rts(client).max_rd_atomic, rtr(client).max_dest_rd_atomic), std::tuple(3, 1));
    EXPECT_EQ(std::tuple(rts(client).retry_cnt, rts(client).rnr_retry, rts(client).timeout), std::tuple(6, 4, 17));
    EXPECT_EQ(std::tuple(rts(server).retry_cnt, rts(server).rnr_retry, rts(server).timeout), std::tuple(6, 5, 17));
    EXPECT_EQ(rtr(client).ah_attr.grh.flow_label, rtr(server).ah_attr.grh.flow_label);
    EXPECT_EQ(alarm, never);
}

TEST_F(Protocol, AnUnansweredRequestIsSent16Times) {
    connect();
    EXPECT_EQ(lose_all(), 16);
    EXPECT_EQ(clock, 16 * 4608ms);
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::unreachable, -ETIMEDOUT)));
}

TEST_F(Protocol, AServerThatNeverAcceptsIsWaitedForLonger) {
    listen();
    connect();
    EXPECT_EQ(exchange(), "REQ");
    for (int retry = 0; retry < 15; ++retry) {
        time_out();
        EXPECT_EQ(exchange(), "REQ MRA");
    }
    EXPECT_THAT(drain(client_events), IsEmpty());
    EXPECT_EQ(lose_all(), 0);
    EXPECT_EQ(clock, 4608ms + 15 * 66048ms);
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::unreachable, -ETIMEDOUT)));
    EXPECT_EQ(server_events.size(), 1);
}

TEST_F(Protocol, AnUnansweredReplyIsSent16Times) {
    accepted();
    wire.clear();
    while (server_events.size() == 0) time_out();
    const auto is_reply = [](const Mad& mad) { return message_in(mad).type == mad::Attribute::rep; };
    EXPECT_EQ(std::ranges::count_if(wire, is_reply), 15);
    EXPECT_EQ(clock, 16 * 4096ms);
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::unreachable, -ETIMEDOUT)));
}

TEST_F(Protocol, ARepeatedReplyGetsAnMraAndThenTheRtuAgain) {
    const auto [client, server] = accepted();
    exchange();
    time_out();
    EXPECT_EQ(exchange(), "REP MRA");
    protocol.accept(client, {});
    wire.clear();
    time_out();
    EXPECT_EQ(clock, 4096ms + 66048ms);
    EXPECT_EQ(exchange(), "REP RTU");
    EXPECT_EQ(client_events.size(), 1);
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::established, 0)));
}

TEST_F(Protocol, TheFirstPacketStandsForALostRtu) {
    CmId& server = accepted().second;
    protocol.establish(server);
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::established, 0)));
    EXPECT_EQ(error_of([&] { protocol.establish(server); }), EISCONN);
}

TEST_F(Protocol, ALateCopyOfTheRequestMakesNoSecondConnection) {
    listen();
    connect();
    const Mad copy = wire.front();
    exchange();
    accept(take_request());
    exchange();
    deliver(copy);
    EXPECT_EQ(exchange(), "");
    EXPECT_THAT(drain(server_events), IsEmpty());
}

TEST_F(Protocol, AQpThatIsStillConnectedEndsBothConnections) {
    established();
    connect(17);
    EXPECT_EQ(exchange(), "REQ REJ DREQ");
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::rejected, 10), Pair(cm_event::disconnected, 0)));
}

TEST_F(Protocol, SoDoesAServersQp) {
    established();
    connect(18);
    exchange();
    accept(take_request(), 33);
    EXPECT_EQ(exchange(), "REP REJ DREQ");
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::rejected, 10), Pair(cm_event::disconnected, 0)));
}

TEST_F(Protocol, ARequestBeyondTheBacklogIsDroppedAndItsRetryTaken) {
    CmId& listener = listen(1);
    connect(17);
    connect(18);
    EXPECT_EQ(exchange(), "REQ REQ");
    EXPECT_EQ(drain(server_events).size(), 1);
    ++listener.backlog;
    time_out();
    EXPECT_EQ(exchange(), "REQ REQ MRA");
    EXPECT_EQ(take_request().conn_param.qp_num, 18);
}

TEST_F(Protocol, AClientThatGivesUpIsFoundByItsGuid) {
    const auto [client, server] = accepted();
    wire.clear();
    protocol.destroy(client);
    EXPECT_EQ(exchange(), "REJ");
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::rejected, 4)));
    EXPECT_EQ(alarm, never);
}

TEST_F(Protocol, AListenerThatEndsRejectsItsUnreadRequests) {
    CmId& listener = listen();
    connect();
    exchange();
    protocol.destroy(listener);
    EXPECT_EQ(exchange(), "REJ");
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::rejected, 28)));
}

TEST_F(Protocol, AnAcceptThatFailsRejects) {
    listen();
    connect();
    exchange();
    CmId& server = take_request();
    EXPECT_EQ(error_of([&] { protocol.accept(server, {2, {.private_data_len = 197, .valid = 1}}); }), EINVAL);
    exchange();
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::rejected, 28)));
}

TEST_F(Protocol, AFaultyRequestIsRejectedWithItsReason) {
    listen();
    EXPECT_EQ(rejection_of([](CmMessage& request) { ++request.service_id; }), 8);
    EXPECT_EQ(rejection_of([](CmMessage& request) { ++request.path.source[15]; }), 12);
    EXPECT_EQ(rejection_of([](CmMessage& request) { request.mtu = 9; }), 26);
    EXPECT_EQ(rejection_of([](CmMessage& request) { request.transport = mad::Transport::uc; }), 28);
    EXPECT_EQ(rejection_of([](CmMessage& request) { request.private_data[1] = 0x50; }), 28);
    EXPECT_EQ(rejection_of([](CmMessage& request) { ++request.private_data[35]; }), 28);
    EXPECT_THAT(drain(server_events), IsEmpty());
}

TEST_F(Protocol, ADisconnectEndsInATimeWaitOnBothSides) {
    const auto [client, server] = established();
    protocol.disconnect(client);
    EXPECT_EQ(exchange(), "DREQ");
    protocol.disconnect(server);
    wire.clear();
    time_out();
    EXPECT_EQ(clock, 512ms);
    time_out();
    EXPECT_EQ(exchange(), "DREQ");
    protocol.destroy(server);
    time_out();
    EXPECT_EQ(exchange(), "DREQ DREP");
    time_out();
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::disconnected, 0), Pair(cm_event::timewait_exit, 0)));
}

TEST_F(Protocol, AnUnansweredDisconnectTimesOut) {
    protocol.disconnect(established().first);
    EXPECT_EQ(lose_all(), 16);
    EXPECT_THAT(drain(client_events),
                ElementsAre(Pair(cm_event::disconnected, -ETIMEDOUT), Pair(cm_event::timewait_exit, 0)));
}

TEST_F(Protocol, DisconnectsThatCrossGiveOneEventEach) {
    const auto [client, server] = established();
    protocol.disconnect(client);
    protocol.disconnect(server);
    EXPECT_EQ(exchange(), "DREQ DREQ");
    protocol.disconnect(server);
    EXPECT_EQ(exchange(), "DREP");
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::disconnected, 0)));
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::disconnected, 0)));
}

TEST_F(Protocol, OnlyThePeerCanDisconnectAndOnlyTheRightQp) {
    protocol.disconnect(established().first);
    const Mad mad = take();
    CmMessage other_qp = message_in(mad);
    ++other_qp.qp;
    deliver({mad.route, encode(other_qp)});
    deliver({{ipv4_gid(0x0a000009), mad.route.destination}, mad.bytes});
    EXPECT_THAT(drain(server_events), IsEmpty());
    deliver(mad);
    EXPECT_THAT(drain(server_events), ElementsAre(Pair(cm_event::disconnected, 0)));
}

TEST_F(Protocol, ADatagramServiceIsLookedUpOnce) {
    listen(0, QpType::ud);
    connect(17, QpType::ud);
    time_out();
    EXPECT_EQ(clock, 4096ms);
    EXPECT_EQ(exchange(), "SIDR_REQ SIDR_REQ");
    accept(take_request(), 44);
    EXPECT_EQ(exchange(), "SIDR_REP");
    EXPECT_THAT(drain(server_events), IsEmpty());
    EXPECT_EQ(client_events.front().content.param.ud.qp_num, 44);
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::established, 0)));
}

TEST_F(Protocol, ADatagramServiceThatIsMissingOrFullIsUnreachable) {
    connect(17, QpType::ud);
    exchange();
    listen(1, QpType::ud);
    connect(17, QpType::ud);
    connect(18, QpType::ud);
    exchange();
    EXPECT_THAT(drain(client_events), ElementsAre(Pair(cm_event::unreachable, 1), Pair(cm_event::unreachable, 2)));
}

TEST_F(Protocol, AUcQpGetsNoAttributesOfRc) {
    listen(0, QpType::uc);
    connect(17, QpType::uc);
    exchange();
    EXPECT_EQ(qp_attributes_of(take_request(), raw(QpState::rts)).qp_attr_mask, qp_mask::state | qp_mask::send_psn);
}

TEST_F(Protocol, OtherDatagramsAreNotDecoded) {
    connect();
    const MadBytes sound = take().bytes;
    EXPECT_TRUE(decode(sound));
    EXPECT_FALSE(decode(ConstBytes(sound).first(255)));
    for (const std::size_t offset : {0, 1, 2, 3, 16, 17}) {
        MadBytes changed = sound;
        changed[offset] += 9;
        EXPECT_FALSE(decode(changed)) << offset;
    }
}

} // namespace
} // namespace rnicsim::exec
