/// Each of our ends takes the place of one Soft-RoCE end in a captured conversation, and must say what that one said.
#include "captures.hpp"

namespace rnicsim::rig {
namespace {

class SoftRoce : public ::testing::Test {
protected:
    std::vector<Frame> requests;
    std::vector<Frame> responses;
    Node node{1, {}};
    Buffer buffer = node.make_buffer(3000);
    Qp qp;

    void SetUp() override {
        std::FILE* file = std::fopen(OUTSIDE_CAPTURES "/rxe-send-bw.pcap", "rb");
        if (file == nullptr) GTEST_SKIP() << "there are no captures in " << OUTSIDE_CAPTURES;
        check::CaptureReader reader{file};
        while (const auto captured = reader.next()) {
            const Frame frame{{}, {captured->bytes.begin(), captured->bytes.end()}};
            const roce::OpcodeInfo& info = frame.packet().info();
            if (!frame.packet().network_header.empty()) (info.is_request() ? requests : responses).push_back(frame);
        }
        ASSERT_EQ(requests.size(), 15);
    }

    void stand_in(const roce::Packet& heard, const roce::Packet& said) {
        node.transport.set_mac(heard.route.destination_mac); // zeros: the reader keeps no MAC addresses
        node.transport.set_gid(0, GidEntry{heard.route.destination});
        qp.handle = QpHandle{raw(heard.destination_qp) - 17};
        ASSERT_EQ(node.transport.create_qp({.handle = qp.handle}).value, heard.destination_qp);
        const std::uint32_t psn = requests[0].packet().psn.value();
        node.transport.modify_qp(qp.handle, ~0U,
                                 {.address = {.destination = heard.route.source, .destination_mac = {2, 0, 0, 0, 0, 2}},
                                  .receive_psn = psn,
                                  .send_psn = psn,
                                  .destination_qp = said.destination_qp,
                                  .state = QpState::rts});
    }

    /// From the base transport header to the ICRC. The IP identification and the UDP port are each sender's choice.
    static std::vector<Data> transport_bytes(const std::vector<Frame>& frames) {
        std::vector<Data> result;
        result.reserve(frames.size());
        for (const Frame& frame : frames) result.emplace_back(frame.bytes.begin() + 42, frame.bytes.end() - 4);
        return result;
    }
    void transmit() {
        while (node.take({})) node.finish({});
    }
};

TEST_F(SoftRoce, OurResponderSendsTheSameAcks) {
    stand_in(requests[0].packet(), responses[0].packet());
    for (int count = 0; count < 5; ++count) node.post_receive(qp, 0, {buffer.sge(0, 3000)});
    for (const Frame& request : requests) {
        node.deliver({}, request.bytes);
        transmit();
    }
    EXPECT_EQ(transport_bytes(node.sent), transport_bytes(responses));
    EXPECT_EQ(node.receives.size(), 5);
}

TEST_F(SoftRoce, OurRequesterSendsTheSameRequestsAndTakesItsAcks) {
    stand_in(responses[0].packet(), requests[0].packet());
    for (std::uint32_t index = 0; index < 3; ++index)
        node.write(buffer, requests[index].packet().payload, index * 1024);
    const Sge sge = buffer.sge(0, 3000);
    for (int count = 0; count < 5; ++count) node.post(qp, {.sges = {&sge, 1}});
    transmit();
    EXPECT_EQ(transport_bytes(node.sent), transport_bytes(requests));
    for (const Frame& response : responses) node.deliver({}, response.bytes);
    EXPECT_EQ(node.sends.size(), 5);
    EXPECT_EQ(node.counter("req_cqe_error"), 0);
}

} // namespace
} // namespace rnicsim::rig
