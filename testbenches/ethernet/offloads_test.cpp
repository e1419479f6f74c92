#include <ethernet/fixture.hpp>

namespace rnicsim::ethernet_bench {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Offloads : public EthernetBench {
protected:
    static constexpr std::uint8_t both_checksums = 0xc0;
    static constexpr Field entry_sum{20 * 8, 16};
    static constexpr Field entry_checks{28 * 8, 8};
    static constexpr Field entry_headers{29 * 8, 8};

    Offloads() {
        node.transport.set_mac({2, 0, 0, 0, 0, 9});
        steer_all_to(make_tir(rq));
    }

    void for_each_seed(std::uint64_t usual, const std::function<void(Random&)>& body) {
        const rig::Seeds seeds = rig::seeds_to_run(usual);
        for (std::uint64_t seed = seeds.first; seed != seeds.end() && !HasFailure(); ++seed) {
            SCOPED_TRACE(fmt::format("RNICSIM_FIRST_SEED={}", seed));
            Random random(seed, "offloads");
            body(random);
        }
    }
    static void cut(Random& random, Send& descriptor) {
        for (std::uint64_t left = random.below(6); left != 0; --left) {
            descriptor.cuts.push_back(descriptor.inline_bytes +
                                      random.below(descriptor.bytes.size() - descriptor.inline_bytes + 1));
        }
        std::ranges::sort(descriptor.cuts);
    }
    static Send large_send(const Spec& spec, std::uint16_t segment_size) {
        const Octets bytes = spec.frame();
        return {bytes, bytes.size() - spec.payload.size(), {}, both_checksums, segment_size};
    }
    void expect_success() {
        ASSERT_THAT(node.sends, SizeIs(1));
        EXPECT_EQ(std::exchange(node.sends, {})[0].status, Status::success);
    }
    void recover() {
        node.sends.clear();
        move(opcode::modify_sq, sq, 3, 0);
        move(opcode::modify_sq, sq, 0, 1);
    }

    const std::uint32_t sq = make_sq(domain);
    const std::uint32_t rq = make_rq();
};

TEST_F(Offloads, AFrameLeavesWithTheChecksumsAndTheTagThatItAsksFor) {
    for_each_seed(1000, [&](Random& random) {
        Spec given = random_spec(random, 4000);
        given.ip_checksum = random.next();
        given.transport_checksum = random.next();
        Send descriptor{.bytes = given.frame(), .checksum_flags = std::uint8_t(random.next() & both_checksums)};
        Spec wanted = given;
        if ((descriptor.checksum_flags & 0x40) != 0) wanted.ip_checksum.reset();
        if ((descriptor.checksum_flags & 0x80) != 0) wanted.transport_checksum.reset();
        if (random.chance(0.4)) {
            descriptor.tag = {std::uint16_t(random.chance(0.5) ? 0x8100 : 0x88a8), std::uint16_t(random.next())};
            wanted.tags.insert(wanted.tags.begin(), *descriptor.tag);
        } else {
            descriptor.inline_bytes = random.below(std::min<std::size_t>(descriptor.bytes.size(), 200) + 1);
        }
        cut(random, descriptor);
        EXPECT_THAT(send(sq, descriptor), ElementsAre(padded(wanted.frame())));
        expect_success();
    });
}

TEST_F(Offloads, AUdpChecksumOfZeroLeavesAsOnes) {
    Spec spec;
    std::copy_n(&spec.transport()[6], 2, spec.payload.begin());
    const Octets wanted = spec.frame();
    ASSERT_EQ(load<std::uint16_t>(&wanted[40]), 0xffff);
    spec.transport_checksum = 1;
    EXPECT_THAT(send(sq, {.bytes = spec.frame(), .checksum_flags = both_checksums}), ElementsAre(wanted));
}

TEST_F(Offloads, ALargeSendLeavesAsTheSegmentsThatAStackWouldMake) {
    for_each_seed(300, [&](Random& random) {
        Spec whole = random_spec(random, 64000);
        const std::size_t size = 1 + random.below(whole.payload.size() < 100 ? 4 : 3700) + whole.payload.size() / 200;
        std::vector<Octets> wanted;
        for (std::size_t at = 0; at == 0 || at < whole.payload.size(); at += size) {
            const std::size_t end = std::min(at + size, whole.payload.size());
            Spec part = whole;
            part.payload.assign(whole.payload.begin() + at, whole.payload.begin() + end);
            part.identification += wanted.size();
            part.sequence += at;
            if (at != 0) part.tcp_flags &= 0x7f;
            if (end != whole.payload.size()) part.tcp_flags &= 0xf6;
            wanted.push_back(padded(part.frame()));
        }
        whole.ip_checksum = whole.transport_checksum = random.next();
        Send descriptor = large_send(whole, size);
        cut(random, descriptor);
        EXPECT_EQ(send(sq, descriptor), wanted);
        expect_success();
    });
}

TEST_F(Offloads, AnImpossibleLargeSendFailsItsQueueAndSendsNothing) {
    const Spec spec{.protocol = tcp, .payload = Octets(9000)};
    const auto with_header = [&](std::size_t bytes) {
        Send descriptor = large_send(spec, 1000);
        descriptor.inline_bytes = bytes;
        return descriptor;
    };
    for (const Send& descriptor :
         {large_send(spec, 0), large_send(spec, 4171), with_header(0), with_header(53), with_header(55),
          large_send({.more_fragments = true}, 8), large_send({.protocol = esp}, 8),
          large_send({.payload = Octets(256 * KiB)}, 1000)}) {
        EXPECT_THAT(send(sq, descriptor), IsEmpty());
        EXPECT_EQ(diagnosed(), "message-length");
        EXPECT_EQ(node.sends.at(0).status, Status::local_length_error);
        EXPECT_EQ(mlx5::get(run(opcode::query_sq, {{object_number, sq}}), {0x108, 4}), 3);
        recover();
    }
    EXPECT_THAT(send(sq, large_send(spec, 4170)), SizeIs(3));
}

TEST_F(Offloads, TheChecksumsOfTunnelsAreRefused) {
    EXPECT_EQ(refusal([&] { send(sq, {.bytes = Spec{}.frame(), .checksum_flags = 0x70}); }), "feature-not-offered");
}

TEST_F(Offloads, DamagedHeadersLoseNoByteInEitherDirection) {
    for_each_seed(3000, [&](Random& random) {
        const Spec spec = random_spec(random, 200);
        Send descriptor = random.chance(0.5) ? large_send(spec, random.below(64)) : Send{spec.frame(), 0, {}, 0xc0};
        Octets& bytes = descriptor.bytes;
        for (int left = 3; left != 0; --left)
            bytes[12 + random.below(bytes.size() - spec.payload.size() - 12)] = random.next();
        if (random.chance(0.5)) bytes.resize(std::max(14 + random.below(bytes.size() - 13), descriptor.inline_bytes));

        std::size_t sent = 0;
        for (const Octets& frame : send(sq, descriptor)) sent += frame.size();
        if (diagnosed().empty()) {
            EXPECT_GE(sent, bytes.size());
        } else {
            EXPECT_TRUE(descriptor.segment_size && sent == 0);
            recover();
        }
        const std::size_t stripped = bytes.size() >= 18 && bytes[12] == 0x81 && bytes[13] == 0 ? 4 : 0;
        const std::vector<Received> arrived = receive(bytes);
        roce::Packet packet;
        if (roce::parse_headers(bytes, packet) != roce::FrameFault::not_roce) return;
        ASSERT_THAT(arrived, SizeIs(1));
        EXPECT_EQ(arrived[0].bytes.size(), bytes.size() - stripped);
    });
}

TEST_F(Offloads, ACompletionDescribesItsFrame) {
    for_each_seed(1000, [&](Random& random) {
        Spec spec = random_spec(random, 4000);
        const bool keeps_tags = random.chance(0.3);
        move(opcode::modify_rq, rq, 1, 1, {{{0x80, 64}, 2}, {{0x103, 1}, keeps_tags}});
        const bool bad_ip = !spec.is_ipv6() && random.chance(0.2);
        const bool bad_transport = random.chance(0.2);
        if (bad_ip) spec.ip_checksum = mlx5::get(spec.ipv4_header(spec.transport().size()), {80, 16}) ^ 0x100;
        if (bad_transport)
            spec.transport_checksum = mlx5::get(spec.transport(), {spec.protocol == tcp ? 128U : 48U, 16}) % 0xfffe + 1;
        const Octets trailer = random_octets(random, random.below(5));
        Octets frame = spec.frame();
        put(frame, trailer);

        const std::vector<Received> arrived = receive(frame);
        ASSERT_THAT(arrived, SizeIs(1));
        const bool strips = !keeps_tags && !spec.tags.empty() && spec.tags[0].type == 0x8100;
        EXPECT_EQ(arrived[0].get({30 * 8, 16}), strips ? spec.tags[0].value : 0);
        if (strips) spec.tags.erase(spec.tags.begin());
        Octets wanted = spec.frame();
        put(wanted, trailer);
        EXPECT_EQ(arrived[0].bytes, wanted);
        EXPECT_EQ(arrived[0].get(entry_sum), sum_of(ConstBytes(wanted).subspan(14)));
        EXPECT_EQ(arrived[0].get(entry_checks), 1 | (bad_ip ? 0 : 2) | (bad_transport ? 0 : 4));
        const int transport = spec.protocol == udp           ? 2
                              : (spec.tcp_flags & 0x10) == 0 ? 1
                              : spec.payload.empty()         ? 3
                                                             : 4;
        EXPECT_EQ(arrived[0].get(entry_headers), transport << 4 | (spec.is_ipv6() ? 4 : 8) | (strips ? 1 : 0));
    });
}

TEST_F(Offloads, OnlyAWholeDatagramCanPassItsCheck) {
    const auto checks = [&](const Spec& spec) { return receive(spec.frame()).at(0).get(entry_checks); };
    EXPECT_EQ(checks({.transport_checksum = 0}), 7);
    EXPECT_EQ(checks({.source = Octets(16, 1), .destination = Octets(16, 2), .transport_checksum = 0}), 3);
    EXPECT_EQ(checks({.more_fragments = true}), 3);
}

TEST_F(Offloads, AFrameLongerThanItsBufferFailsOnlyThatRequest) {
    buffer_bytes = 100;
    EXPECT_EQ(receive(Spec{.payload = Octets(59)}.frame()).at(0).get({63 * 8, 4}), raw(mlx5::EntryKind::receive_error));
    EXPECT_EQ(diagnosed(), "receive-length");
    EXPECT_THAT(receive(Spec{.tags = {{}}, .payload = Octets(58)}.frame()).at(0).bytes, SizeIs(100));
}

} // namespace
} // namespace rnicsim::ethernet_bench
