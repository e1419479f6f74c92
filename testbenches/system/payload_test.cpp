#include "pair.hpp"

namespace rnicsim::bench {
namespace {

using namespace driver;

/// A region that starts inside a page and whose pages lie in random order.
class Scattered {
public:
    Scattered(ProtectionDomain& pd, std::uint64_t length, std::uint32_t misalignment, Random& random)
        : buffer_(pd.device().machine(), round_up(misalignment + length, page_size)),
          mapping_(shuffled(length, misalignment, random)), region(pd, mapping_, rights::all) {}

    void fill(Random& random) {
        for (std::size_t i = 0; i < buffer_.size(); i += 8) store(&buffer_.bytes()[i], random.next());
    }

    std::vector<std::uint8_t> content(std::span<const Sge> sges) const {
        std::vector<std::uint8_t> bytes;
        for (const Sge& sge : sges) {
            std::uint64_t position = sge.address - mapping_.address + mapping_.address % page_size;
            for (std::uint64_t left = sge.length; left > 0;) {
                const std::uint64_t part = std::min(left, page_size - position % page_size);
                const std::uint8_t* start = buffer_.bytes().data() + position % page_size +
                                            (raw(mapping_.pages[position / page_size]) - raw(buffer_.address()));
                bytes.insert(bytes.end(), start, start + part);
                position += part;
                left -= part;
            }
        }
        return bytes;
    }

    /// Four pieces of random lengths, with a 3-byte gap after each.
    std::array<Sge, 4> pieces(std::uint32_t total, Random& random) const {
        std::array<Sge, 4> sges;
        std::uint64_t offset = 0;
        for (Sge& sge : sges) {
            sge = region.sge(offset, &sge == &sges.back() ? total : random.below(total + 1));
            total -= sge.length;
            offset += sge.length + 3;
        }
        return sges;
    }

private:
    MemoryRegion::Mapping shuffled(std::uint64_t length, std::uint32_t misalignment, Random& random) const {
        std::vector<BusAddress> pages = buffer_.pages();
        for (std::size_t i = pages.size(); i > 1; --i) std::swap(pages[i - 1], pages[random.below(i)]);
        return {0x7f00'0000'0000ULL + misalignment, length, pages};
    }

    HostBuffer buffer_;
    MemoryRegion::Mapping mapping_;

public:
    MemoryRegion region;
};

class Payloads : public Pair {
protected:
    explicit Payloads(const interfaces::Parameters& interface = {}) : Pair({.interface = interface}) {}

    void move_every_size(std::initializer_list<std::uint32_t> sizes) {
        Side a(host0);
        Side b(host1);
        connect(a, b);
        for (const std::uint32_t size : sizes) {
            for (const Opcode opcode : {Opcode::send, Opcode::write, Opcode::read}) move(a, b, opcode, size);
        }
    }

private:
    void move(Side& a, Side& b, Opcode opcode, std::uint32_t size) {
        SCOPED_TRACE(std::to_string(size) + " bytes, opcode " + std::to_string(raw(opcode)));
        Scattered local(a.pd, size + 16, 4093, random_);
        Scattered remote(b.pd, size + 16, 7, random_);
        (opcode == Opcode::read ? remote : local).fill(random_);
        const auto here = local.pieces(size, random_);
        std::vector<Sge> there{remote.region.sge(5, size)};
        if (opcode == Opcode::send) {
            const auto pieces = remote.pieces(size, random_);
            there.assign(pieces.begin(), pieces.end());
            ASSERT_EQ(b.qp.post_receive({2, there}), Error::none);
        }
        const auto expected = opcode == Opcode::read ? remote.content(there) : local.content(here);

        ASSERT_EQ(a.qp.post_send({.id = 1,
                                  .opcode = opcode,
                                  .sges = here,
                                  .remote_address = there[0].address,
                                  .remote_key = remote.region.remote_key()}),
                  Error::none);
        ASSERT_EQ(a.next_status(), Status::success);
        if (opcode == Opcode::send) {
            EXPECT_EQ(b.cq.wait(1ms).value().length, size);
        }
        b.device.machine().sleep_until(b.device.machine().now() + 10us); // an ACK may pass a WRITE's last DMA
        EXPECT_TRUE((opcode == Opcode::read ? local.content(here) : remote.content(there)) == expected);
        const std::array tail{remote.region.sge(size + 12, 4)};
        if (opcode != Opcode::read) {
            EXPECT_THAT(remote.content(tail), testing::Each(0)) << "written past the end";
        }
    }

    Random random_{1, "payloads"};
};

class NativePayloads : public Payloads {
protected:
    NativePayloads() : Payloads({.name = "native"}) {}
};
class IonicPayloads : public Payloads {
protected:
    IonicPayloads() : Payloads({.name = "ionic"}) {}
};
class OcrdmaPayloads : public Payloads {
protected:
    OcrdmaPayloads() : Payloads({.name = "ocrdma"}) {}
};
class Version17Payloads : public Payloads {
protected:
    Version17Payloads() : Payloads({.pvrdma_version = 17}) {}
};

class TrainPayloads : public Payloads {
protected:
    TrainPayloads() : Payloads(with_trains()) {}

private:
    static interfaces::Parameters with_trains() {
        SimulationContext::outermost().settings.train_bytes = roce::longest_train;
        return {};
    }
};

BENCH_LT(TrainPayloads, ArriveIntactInFarFewerFrames) {
    move_every_size({0, 4096, 8193, 12288, 12289, 16384, 65536, 65537, 300'001, 2 * MiB + 1});
    // Packet by packet, the SENDs and WRITEs alone would be 1,280 frames, and the READs' answers 640.
    EXPECT_LT(statistic(host0.adapter.backend(), "packets_sent"), 320);
    EXPECT_LT(statistic(host1.adapter.backend(), "packets_sent"), 280);
    EXPECT_EQ(statistic(host0.adapter.backend(), "retransmitted_packets"), 0);
}

BENCH(Payloads, ArriveIntactUnalignedAndScattered) {
    move_every_size({0, 1, 3, 64, 4095, 4096, 4097, 65537, 2 * MiB + 1, 8 * MiB});
}
BENCH(NativePayloads, ArriveIntactUnalignedAndScattered) { move_every_size({0, 1, 3, 4097, 65537, 8 * MiB}); }
BENCH(IonicPayloads, ArriveIntactUnalignedAndScattered) { move_every_size({0, 1, 3, 4097, 65537}); }
BENCH(OcrdmaPayloads, ArriveIntactUnalignedAndScattered) { move_every_size({0, 1, 3, 4097, 65537}); }
BENCH(Version17Payloads, ArriveIntactWithQpNumbersForHandles) { move_every_size({0, 5000}); }

class Version17 : public Pair {
protected:
    Version17() : Pair({.interface = {.pvrdma_version = 17}, .adapter = {.limits = {.max_qps = 4}}}) {}
};

BENCH(Version17, QpNumbersStayBelowMaxQpWhenHandlesAreUsedAgain) {
    Side side(host0);
    for (int round = 0; round < 3; ++round) {
        const driver::QueuePair second(side.pd, side.cq, side.cq, {});
        const driver::QueuePair last(side.pd, side.cq, side.cq, {});
        EXPECT_LT(raw(std::max(second.number(), last.number())), side.device.capabilities().max_qps);
    }
}

} // namespace
} // namespace rnicsim::bench
