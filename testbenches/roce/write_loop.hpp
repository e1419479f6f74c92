#pragma once

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/transport.hpp>

namespace rnicsim::rig {

/// Two transports back to back, with as little around them as can be: for measuring what the transport itself costs.
class WriteLoop {
public:
    static constexpr std::uint32_t memory_bytes = 64 * KiB;

    explicit WriteLoop(std::uint32_t qps) : qps_(qps) {
        for (std::uint32_t index = 0; index < qps; ++index) {
            const QpHandle handle{index};
            const QpNumber at_writer = writer_.transport.create_qp({.handle = handle}).value;
            writer_.connect(handle, target_, target_.transport.create_qp({.handle = handle}).value);
            target_.connect(handle, writer_, at_writer);
        }
    }

    /// One WRITE on the next QP, from post to completion.
    void write(std::uint32_t bytes) {
        const Sge sge{0, bytes, writer_.key};
        request_.sges = {&sge, 1};
        writer_.transport.post_send(QpHandle{next_qp_}, request_, {}, {});
        if (++next_qp_ == qps_) next_qp_ = 0;
        now_ += 100ns;
        writer_.send_to(target_, now_);
        target_.send_to(writer_, now_);
        if (writer_.transport.next_deadline() <= now_) writer_.transport.advance(now_);
    }

    std::uint64_t successes() const { return writer_.successes; }

private:
    struct End : roce::Environment {
        MacAddress mac;
        Gid gid;
        roce::Transport transport{{.mac = mac}, *this};
        MemoryKey key =
            transport.create_region({}, {.kind = roce::RegionKind::physical, .access = rights::all}).value.local;
        std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(memory_bytes);
        std::array<std::uint8_t, roce::max_frame_bytes> room{};
        roce::OutgoingPacket packet;
        roce::Prerequisites needs;
        std::uint64_t successes = 0;

        explicit End(std::uint8_t number) : mac{2, 0, 0, 0, 0, number}, gid(ipv4_gid(0x0a000000 + number)) {
            transport.set_gid(0, GidEntry{gid});
        }

        void connect(QpHandle qp, const End& peer, QpNumber peer_qp) {
            transport.modify_qp(qp, ~0U,
                                {.address = {.destination = peer.gid, .destination_mac = peer.mac},
                                 .access = rights::remote,
                                 .destination_qp = peer_qp,
                                 .path_mtu = 4096,
                                 .state = QpState::rts});
        }

        void send_to(End& peer, Time now) {
            for (packet.frame = room; transport.next_packet(now, packet, false); packet.frame = room) {
                for (const roce::Extent& extent : packet.gather)
                    std::memcpy(&room[packet.payload_offset], &memory[raw(extent.address)], extent.length);
                transport.finish_packet(now, packet, true);
                const std::optional<roce::Packet> arrived = peer.transport.admit(packet.frame);
                if (arrived && !peer.transport.prerequisites(*arrived, needs))
                    peer.transport.receive(now, *arrived, {});
            }
        }

        void write_memory(BusAddress address, ConstBytes data) override {
            std::memcpy(&memory[raw(address)], data.data(), data.size());
        }
        void complete(const Completion& completion, std::uint32_t /*slot*/, bool /*signalled*/) override {
            if (completion.status == Status::success) ++successes;
        }
        void raise(const AsyncEvent& /*event*/) override {}
        void diagnose(const Diagnosis& /*diagnosis*/) override {}
    };

    End writer_{1};
    End target_{2};
    SendRequest request_{.opcode = Opcode::write, .remote_key = target_.key};
    std::uint32_t qps_;
    std::uint32_t next_qp_ = 0;
    Time now_{};
};

} // namespace rnicsim::rig
