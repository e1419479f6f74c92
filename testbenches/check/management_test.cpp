/// The connection manager's datagrams, and what the checker learns from them.
#include "captures.hpp"

namespace rnicsim::rig {
namespace {

/// Two connections that only the connection manager can tell apart: they have the same PSNs and UDP ports.
class Management : public ::testing::Test {
protected:
    Rig rig;
    std::vector<Frame> handshakes;
    std::vector<Frame> traffic;

    Management() {
        rig.b.make_qp();
        for (std::uint32_t id = 1; id <= 2; ++id) {
            const Qp at_a = rig.a.make_qp();
            const Qp at_b = rig.b.make_qp();
            QpAttributes attributes = permissive_attributes();
            attributes.address.flow_label = 1;
            attributes.send_psn = 100;
            attributes.receive_psn = 200;
            rig.connect(at_a, at_b, attributes);
            rig.a.post(at_a, {.opcode = Opcode::write});
            announce(rig.a, rig.b, 0x10, {{0, id}, {32, raw(at_a.number) << 8}, {44, 200 << 8}, {48, 0xffff3000}});
            announce(rig.b, rig.a, 0x13, {{0, id + 10}, {4, id}, {12, raw(at_b.number) << 8}, {20, 100 << 8}});
        }
        rig.run();
        traffic = rig.a.capture;
    }

    /// `words` are by their offsets in the message.
    void announce(const Node& from, const Node& to, std::uint8_t attribute,
                  const std::map<std::size_t, std::uint32_t>& words) {
        Data mad(256);
        mad[1] = 7;
        mad[17] = attribute;
        for (const auto& [offset, word] : words) store(&mad[24 + offset], big_endian(word));
        handshakes.push_back(frame_of({.route = {from.gid, to.gid},
                                       .opcode = opcode_of(roce::Service::ud, roce::Operation::send_only),
                                       .destination_qp = gsi_qp_number,
                                       .qkey = 0x80010000,
                                       .source_qp = gsi_qp_number,
                                       .payload = mad}));
    }
    static Frame frame_of(const roce::Packet& packet) {
        Data room(roce::max_frame_bytes);
        room.resize(roce::build_frame(packet, room).size());
        return {{}, room};
    }
    check::Report report() const {
        std::vector<Frame> all = handshakes;
        all.insert(all.end(), traffic.begin(), traffic.end());
        return check_file(pcap_file(all));
    }
    /// "17>18:1": the two QPs, and the ACKs.
    std::string pairs() const {
        std::string text;
        for (const check::Connection& row : report().connections) {
            if (row.service != roce::Service::rc) continue;
            text += fmt::format("{}>{}:{} ", raw(row.requester_qp.value_or(QpNumber{})),
                                raw(row.responder_qp.value_or(QpNumber{})), row.acks);
        }
        return text;
    }
};

TEST_F(Management, ARequestAndItsReplyPairTwoQps) {
    EXPECT_EQ(pairs(), "17>18:1 18>19:1 ");
    EXPECT_EQ(findings_of(report()), "");
    handshakes.clear();
    EXPECT_EQ(pairs(), "0>18:0 0>19:0 17>0:1 18>0:1 ");
}

TEST_F(Management, RepeatedMessagesMakeNoNewConnection) {
    traffic.insert(traffic.begin() + 2, handshakes.begin(), handshakes.end());
    EXPECT_EQ(pairs(), "17>18:1 18>19:1 ");
}

TEST_F(Management, EitherDirectionAloneShowsBothQps) {
    const std::vector<Frame> both = traffic;
    traffic.resize(2);
    EXPECT_EQ(pairs(), "17>18:0 18>19:0 ");
    traffic = {both[2], both[3]};
    EXPECT_EQ(pairs(), "17>18:1 18>19:1 ");
}

TEST_F(Management, TheFirstMsnAndTheMtuAreThenKnown) {
    roce::Packet ack = traffic[2].packet();
    ack.message_number = 0;
    traffic[2] = frame_of(ack);
    roce::Packet write = traffic[1].packet();
    const Data payload(1028);
    write.payload = payload;
    write.dma_length = payload.size();
    traffic[1] = frame_of(write);
    EXPECT_EQ(findings_of(report()), "6:path-mtu 7:msn-count");
}

// The figures are tshark's.
TEST_F(Management, LinuxsAreDecoded) {
    std::FILE* file = std::fopen(OUTSIDE_CAPTURES "/rxe-rping.pcap", "rb");
    if (file == nullptr) GTEST_SKIP() << "there are no captures in " << OUTSIDE_CAPTURES;
    const std::vector<check::ManagementMessage> messages = check::check_capture(file).management;
    ASSERT_GE(messages.size(), 3);
    EXPECT_EQ(std::tuple(messages[0].name, messages[0].qp, messages[0].psn), std::tuple("REQ", QpNumber{0x2c}, 0x3da6));
    EXPECT_EQ(std::tuple(messages[1].name, messages[1].qp, messages[1].psn),
              std::tuple("REP", QpNumber{0x2b}, 0xfebd3d));
    EXPECT_EQ(std::tuple(messages[2].name, messages[2].remote_id), std::tuple("RTU", messages[1].local_id));
    EXPECT_TRUE(messages[0].detail.starts_with("port 7174,")) << messages[0].detail;
}

} // namespace
} // namespace rnicsim::rig
