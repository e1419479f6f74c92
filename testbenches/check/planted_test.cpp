#include "captures.hpp"

#include <rnicsim/abi/addresses.hpp>

#include <gmock/gmock.h>

namespace rnicsim::rig {
namespace {

using roce::Operation;
using roce::Packet;
using roce::Psn;
using roce::Syndrome;
using ::testing::MatchesRegex;

/// Each case plants one violation in a sound capture, and expects that finding and no other.
class Planted : public ::testing::Test {
protected:
    std::vector<Frame> frames = conversation();

    void edit(std::size_t number, const std::function<void(Packet&)>& change) {
        edit_frame(frames.at(number - 1), change);
    }
    void resize(std::size_t number, std::size_t bytes) {
        const Data payload(bytes);
        edit(number, [&](Packet& packet) { packet.payload = payload; });
    }
    void relabel(std::size_t number, Operation operation) {
        edit(number, [&](Packet& packet) { packet.opcode = opcode_of(roce::Service::rc, operation); });
    }
    /// Changes the byte that holds the pad count and the version, under a right ICRC.
    void set_flags(std::size_t number, std::uint8_t flags) {
        Frame& frame = frames.at(number - 1);
        const Packet packet = frame.packet();
        frame.bytes[43] = flags;
        roce::seal_frame(packet, frame.bytes);
    }
    /// Appends a changed copy of a frame, as frame 18 and so on.
    void repeat(std::size_t number, const std::function<void(Packet&)>& change) {
        frames.push_back({frames.back().time, frames.at(number - 1).bytes});
        edit(frames.size(), change);
    }
    /// `offset` counts from the base transport header.
    void set_bits(std::size_t number, std::size_t offset, std::uint8_t bits) {
        Frame& frame = frames.at(number - 1);
        frame.bytes[42 + offset] |= bits;
        roce::seal_frame(frame.packet(), frame.bytes);
    }
    void write_at(std::uint32_t psn, Duration after = 1us) {
        repeat(15, [&](Packet& packet) { packet.psn = Psn{psn}; });
        frames.back().time += after;
    }
    void nak(std::uint32_t psn) {
        repeat(16, [&](Packet& packet) {
            packet.psn = Psn{psn};
            packet.syndrome = Syndrome::sequence_error;
        });
    }
    std::string findings_alone() const { return findings_of(check_file(pcap_file(frames))); }
    std::string findings_if_all_known() const { return findings_of(check_file(pcap_file(frames), all_known)); }
    /// They must be the same if other connections have the same QP numbers and PSNs before and after.
    std::string findings() const {
        std::vector<Frame> among_others = conversation(3500);
        const std::size_t before = among_others.size();
        for (const std::vector<Frame>& part : {frames, conversation(2100)})
            among_others.insert(among_others.end(), part.begin(), part.end());
        check::Report report = check_file(pcap_file(among_others));
        for (check::Finding& finding : report.findings) finding.frame -= before;
        std::string alone = findings_alone();
        EXPECT_EQ(findings_of(report), alone);
        return alone;
    }
};

TEST_F(Planted, Nothing) { EXPECT_EQ(findings(), ""); }

TEST_F(Planted, AWrongIcrcThatTheResponderAccepts) {
    for (const std::size_t number : {1, 2, 9, 15}) {
        frames = conversation();
        frames[number - 1].bytes.back() ^= 1;
        EXPECT_EQ(findings(), fmt::format("{0}:damaged-frame {0}:icrc", number));
    }
}

TEST_F(Planted, ASenderWhoseIcrcIsAlwaysWrong) {
    for (Frame& frame : frames)
        if (frame.packet().info().is_response()) frame.bytes.back() ^= 1;
    EXPECT_EQ(findings_of(check_file(pcap_file(frames)), check::Severity::error), "4:icrc");
}

TEST_F(Planted, ADamagedCopyIsOnlyAWarning) {
    repeat(2, [](Packet&) {});
    frames.back().bytes[100] ^= 1;
    EXPECT_EQ(findings(), "18:damaged-frame");
}

TEST_F(Planted, PaddingThatIsNotThere) {
    set_flags(4, 0x10);
    EXPECT_EQ(findings(), "4:frame-length");
}

TEST_F(Planted, AnotherTransportVersion) {
    set_flags(4, 0x01);
    EXPECT_EQ(findings(), "4:transport-version");
}

TEST_F(Planted, AReservedOpcode) {
    relabel(4, Operation{0x1f});
    EXPECT_EQ(findings(), "4:opcode-reserved");
}

TEST_F(Planted, AnAckWithPayload) {
    resize(4, 4);
    EXPECT_EQ(findings(), "4:payload-unexpected");
}

TEST_F(Planted, AShortMiddlePacketAndAnEmptyLastOne) {
    resize(2, 1000);
    resize(3, 0);
    EXPECT_EQ(findings(), "2:payload-size 3:payload-size");
}

TEST_F(Planted, AChangeOfMtu) {
    resize(2, 512);
    resize(3, 1028);
    EXPECT_EQ(findings(), "2:path-mtu 3:path-mtu");
}

TEST_F(Planted, ASolicitedFirstPacket) {
    edit(1, [](Packet& packet) { packet.solicited = true; });
    EXPECT_EQ(findings(), "1:solicited-bit");
}

TEST_F(Planted, TheInvalidPkey) {
    edit(5, [](Packet& packet) { packet.pkey = 0x8000; });
    EXPECT_EQ(findings(), "5:pkey-invalid");
}

TEST_F(Planted, ADatagramToQpZero) {
    edit(17, [](Packet& packet) { packet.destination_qp = {}; });
    EXPECT_EQ(findings(), "17:qp-reserved");
}

TEST_F(Planted, AManagementDatagramWithAnotherQkey) {
    edit(17, [](Packet& packet) { packet.qkey = 1; });
    EXPECT_EQ(findings(), "17:gsi-datagram");
}

TEST_F(Planted, AGroupAddressWithAUnicastQp) {
    edit(17, [](Packet& packet) { packet.route.destination = ipv4_gid(0xef000001); });
    EXPECT_EQ(findings(), "17:multicast");
}

TEST_F(Planted, AMisalignedAtomic) {
    edit(13, [](Packet& packet) { packet.remote_address += 4; });
    EXPECT_EQ(findings(), "13:atomic-alignment");
}

TEST_F(Planted, AnOverlongRead) {
    repeat(9, [](Packet& packet) {
        packet.psn = Psn{11};
        packet.dma_length = 0x80000001;
    });
    EXPECT_EQ(findings(), "18:message-length");
}

TEST_F(Planted, AReservedSyndromeAndANakWithData) {
    edit(4, [](Packet& packet) { packet.syndrome = Syndrome{0x40}; });
    edit(10, [](Packet& packet) { packet.syndrome = Syndrome::sequence_error; });
    EXPECT_EQ(findings(), "4:syndrome 10:syndrome");
}

TEST_F(Planted, AMessageThatBeginsInsideAnother) {
    relabel(2, Operation::send_first);
    EXPECT_EQ(findings(), "2:opcode-sequence");
}

TEST_F(Planted, AWriteThatEndsAsASend) {
    relabel(7, Operation::send_last);
    EXPECT_EQ(findings(), "7:opcode-sequence");
}

TEST_F(Planted, WritesShorterAndLongerThanAnnounced) {
    resize(7, 100);
    resize(15, 12);
    EXPECT_EQ(findings(), "7:write-length 15:write-length");
}

TEST_F(Planted, ARetransmissionToAnotherAddress) {
    repeat(15, [](Packet& packet) { packet.remote_address += 8; });
    EXPECT_EQ(findings(), "18:psn-reused");
}

TEST_F(Planted, AChangedRetransmissionOfTheFirstMessageThatTheResponderTakesForOne) {
    for (const std::size_t number : {1, 2, 3, 16}) repeat(number, [](Packet&) {});
    resize(20, 100);
    EXPECT_EQ(findings_alone(), "20:psn-reused");
}

TEST_F(Planted, AGoBackToTheFirstPacketThatChangesALaterOne) {
    const std::vector<Frame> sound = frames;
    frames.resize(3);
    frames.insert(frames.end(), sound.begin(), sound.end());
    resize(6, 100);
    EXPECT_EQ(findings(), "6:psn-reused?") << "the first connection may have been given up without an answer";
    EXPECT_EQ(findings_of(check_file(pcap_file(frames), {.no_reconnections = true})), "6:psn-reused");
}

TEST_F(Planted, AGoBackWithOtherPacketsIsANewConnectionUnlessThereAreNone) {
    for (const Frame& frame : conversation(2100)) frames.push_back(frame);
    EXPECT_EQ(findings_alone(), "");
    EXPECT_THAT(findings_of(check_file(pcap_file(frames), {.no_reconnections = true})),
                MatchesRegex("20:psn-reused .*"));
}

TEST_F(Planted, ARequestWithinThePsnsOfARead) {
    repeat(15, [](Packet& packet) { packet.psn = Psn{7}; });
    EXPECT_EQ(findings(), "18:psn-reused");
}

TEST_F(Planted, ARetransmissionWithOtherData) {
    const Data other = pattern(8);
    repeat(15, [&](Packet& packet) { packet.payload = other; });
    EXPECT_EQ(findings(), "18:payload-changed");
}

TEST_F(Planted, AReadRetriedFromItsMiddleWithItsFirstAddress) {
    repeat(9, [](Packet& packet) {
        packet.psn = Psn{7};
        packet.dma_length -= 1024;
    });
    EXPECT_EQ(findings(), "18:read-retry");
}

TEST_F(Planted, AnAckAheadOfItsRequest) {
    edit(4, [](Packet& packet) { packet.psn = Psn{3}; });
    EXPECT_EQ(findings(), "4:ack-unsent");
}

TEST_F(Planted, AnAckPastAMissingPacket) {
    frames.erase(frames.begin() + 1);
    EXPECT_EQ(findings(), "3:ack-over-gap");
}

TEST_F(Planted, AResponderThatCarriesOnAfterAFatalNak) {
    edit(8, [](Packet& packet) { packet.syndrome = Syndrome::remote_access_error; });
    EXPECT_EQ(findings(), "16:ack-after-fatal-nak");
}

TEST_F(Planted, AFallingMessageNumber) {
    edit(16, [](Packet& packet) { packet.message_number = 0; });
    EXPECT_EQ(findings(), "16:msn-order");
    edit(16, [](Packet& packet) { packet.message_number = 1; });
    EXPECT_EQ(findings_alone(), "16:msn-order?") << "a new connection may have taken up the PSNs";
    EXPECT_EQ(findings_if_all_known(), "16:msn-order");
}

TEST_F(Planted, AConnectionWithoutItsFirstPacket) {
    frames.erase(frames.begin());
    EXPECT_EQ(findings_alone(), "");
    EXPECT_EQ(findings_if_all_known(), "3:ack-over-gap");
}

TEST_F(Planted, AConnectionWithoutItsFirstMessage) {
    frames.erase(frames.begin(), frames.begin() + 3);
    EXPECT_EQ(findings_alone(), "");
    EXPECT_EQ(findings_if_all_known(), "1:ack-unsent 5:msn-count");
    edit(1, [](Packet& packet) { packet.message_number = 0; });
    EXPECT_EQ(findings_if_all_known(), "5:msn-count") << "that ACK may only grant credits";
    edit(1, [](Packet& packet) { packet.syndrome = Syndrome::sequence_error; });
    EXPECT_EQ(findings_if_all_known(), "5:ack-over-gap");
}

TEST_F(Planted, AnMsnThatDoesNotStartAtZero) {
    for (const std::size_t number : {4, 8, 10, 12, 14, 16})
        edit(number, [](Packet& packet) { packet.message_number += 7; });
    EXPECT_EQ(findings_alone(), "");
    EXPECT_EQ(findings_if_all_known(), "4:msn-count");
}

TEST_F(Planted, AnAckToAnotherQp) {
    edit(8, [](Packet& packet) { packet.destination_qp = QpNumber{99}; });
    EXPECT_EQ(findings_alone(), "8:response-unmatched");
    EXPECT_EQ(findings_if_all_known(), "8:response-unmatched");
    std::erase_if(frames, [](const Frame& frame) { return frame.packet().info().is_request(); });
    EXPECT_EQ(findings_if_all_known(), "") << "a capture may have one direction";
}

TEST_F(Planted, AReadResponseToAWrite) {
    relabel(16, Operation::read_response_only);
    EXPECT_EQ(findings(), "16:response-kind");
}

TEST_F(Planted, AReadResponseThatEndsEarlyAndOneThatIsShort) {
    relabel(11, Operation::read_response_last);
    resize(12, 448);
    EXPECT_EQ(findings(), "11:read-response 12:read-response");
}

TEST_F(Planted, AnAtomicThatRanTwice) {
    repeat(14, [](Packet& packet) { ++packet.original; });
    EXPECT_EQ(findings_alone(), "18:atomic-repeated");
}

TEST_F(Planted, ARetryBeforeTheRnrTimeIsUp) {
    repeat(4, [](Packet& packet) {
        packet.psn = Psn{0};
        packet.syndrome = roce::rnr_nak(14);
    });
    repeat(1, [](Packet&) {});
    EXPECT_EQ(findings(), "19:rnr-wait");
    frames.back().time += 1280us;
    EXPECT_EQ(findings(), "");
}

TEST_F(Planted, AnMsnThatStaysAtZero) {
    for (const std::size_t number : {4, 8, 10, 12, 14, 16})
        edit(number, [](Packet& packet) { packet.message_number = 0; });
    EXPECT_THAT(findings_alone(), MatchesRegex("8:msn-count( 1[0-9]:msn-count)+"));
}

TEST_F(Planted, AnMsnThatCountsPackets) {
    for (const std::size_t number : {4, 8, 10, 12, 14, 16})
        edit(number, [](Packet& packet) { packet.message_number = packet.psn.value() + 1; });
    EXPECT_THAT(findings_alone(), MatchesRegex("8:msn-count( 1[0-9]:msn-count)*"));
}

TEST_F(Planted, AResponseOfAnotherPartition) {
    edit(8, [](Packet& packet) { packet.pkey = 0x8001; });
    edit(16, [](Packet& packet) { packet.pkey = 0x7fff; }); // a limited member of the same one
    EXPECT_EQ(findings(), "8:pkey-mismatch");
}

TEST_F(Planted, ReservedBits) {
    set_bits(1, 8, 0x01);
    set_bits(4, 12, 0x80);
    set_bits(5, 4, 0x20);
    set_bits(6, 4, 0xc0); // FECN and BECN
    set_bits(17, 16, 0x10);
    EXPECT_EQ(findings(), "1:reserved-bits 4:reserved-bits 5:reserved-variant 17:reserved-bits");
}

TEST_F(Planted, ASolicitedAck) {
    edit(4, [](Packet& packet) { packet.solicited = true; });
    EXPECT_EQ(findings(), "4:solicited-bit");
}

TEST_F(Planted, ANakForEachPacketBehindAGap) {
    for (const std::uint32_t psn : {12, 13, 14}) {
        write_at(psn);
        nak(11);
    }
    EXPECT_EQ(findings_alone(), "21:nak-repeated 23:nak-repeated");
}

TEST_F(Planted, ANakAgainForAPacketThatHasComeAgain) {
    for (int attempt = 0; attempt < 3; ++attempt) {
        write_at(11);
        nak(11);
    }
    EXPECT_EQ(findings_alone(), "");
}

TEST_F(Planted, ANakThatNamesTheLastGoodPacket) {
    write_at(12);
    nak(10);
    EXPECT_EQ(findings_alone(), "19:nak-stale");
}

TEST_F(Planted, ANakThatIsNeverHeeded) {
    write_at(12);
    nak(11);
    for (std::uint32_t psn = 13; psn < 20; ++psn) write_at(psn, 100ns);
    EXPECT_EQ(findings_alone(), "") << "these were under way";
    for (std::uint32_t psn = 20; psn < 24; ++psn) write_at(psn, 10us);
    EXPECT_EQ(findings_alone(), "30:nak-ignored");
    EXPECT_EQ(findings_of(check_file(pcap_file(frames), {41us})), "") << "so were these, on a long path";
    EXPECT_EQ(findings_of(check_file(pcap_file(frames), {40us})), "30:nak-ignored");
    write_at(11);
    EXPECT_EQ(findings_alone(), "");
}

TEST_F(Planted, FlushAndAtomicWriteAreAnsweredByEmptyReadResponses) {
    std::uint32_t psn = 11;
    for (const Operation operation : {Operation::flush, Operation::atomic_write}) {
        repeat(15, [&](Packet& packet) {
            packet.opcode = opcode_of(roce::Service::rc, operation);
            packet.psn = Psn{psn};
            if (operation == Operation::flush) packet.payload = {};
        });
        repeat(16, [&](Packet& packet) {
            packet.opcode = opcode_of(roce::Service::rc, Operation::read_response_only);
            packet.message_number = psn - 5;
            packet.psn = Psn{psn++};
        });
    }
    EXPECT_EQ(raw(frames[17].packet().opcode), 0x1c);
    EXPECT_EQ(frames[17].bytes.size(), 42 + 12 + 4 + 16 + 4);
    EXPECT_EQ(findings(), "");
    edit(18, [](Packet& packet) { packet.immediate = 0x41; });
    resize(19, 8);
    edit(20, [](Packet& packet) { packet.remote_address += 4; });
    relabel(21, Operation::atomic_acknowledge);
    EXPECT_EQ(findings_alone(), "18:reserved-bits 19:read-response 20:atomic-alignment 21:response-kind");
}

} // namespace
} // namespace rnicsim::rig
