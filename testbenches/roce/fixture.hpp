#pragma once

#include <roce_rig/rig.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/names.hpp>

#include <gtest/gtest.h>

namespace rnicsim::rig {

/// Two nodes with a buffer each, `source` full of a pattern and `target` of zeros. What a node reports is read as
/// text, and reading takes it away; a diagnosis that a case has not read fails the case.
class TransportBench : public ::testing::Test, public Rig {
protected:
    static constexpr std::uint32_t buffer_bytes = 64 * KiB;
    static constexpr std::uint32_t qkey = 0x1234;

    Buffer source = a.make_buffer(buffer_bytes);
    Buffer target = b.make_buffer(buffer_bytes);
    QpAttributes attributes = permissive_attributes();
    Qp qa;
    Qp qb;

    explicit TransportBench(const roce::Transport::Settings& settings = {}) : Rig(settings) {
        a.write(source, pattern(buffer_bytes));
        attributes.qkey = qkey;
    }

    void TearDown() override { EXPECT_EQ(rules(a) + rules(b), ""); }

    void open(QpType type = QpType::rc) { open({.type = type, .privileged = true}); }
    void open(const roce::QpSpec& spec_at_b) {
        qa = a.make_qp({.type = spec_at_b.type, .privileged = spec_at_b.privileged});
        qb = b.make_qp(spec_at_b);
        connect(qa, qb, attributes);
        next_id_ = 1;
    }

    /// From the start of `source` to the start of `target`. Ids count from 1.
    SendRequest request(Opcode opcode, std::uint32_t length) {
        return {.id = next_id_++,
                .opcode = opcode,
                .sges = {&sges_.emplace_back(source.sge(0, length)), 1},
                .remote_address = target.address,
                .remote_key = target.key,
                .immediate = 0x11223344,
                .datagram = {{.destination = b.gid, .destination_mac = b.mac}, qb.number, qkey}};
    }
    /// The element of the latest request.
    Sge& sge() { return sges_.back(); }
    void post(const SendRequest& request) { a.post(qa, request); }
    void post(Opcode opcode, std::uint32_t length) { post(request(opcode, length)); }
    void expect_message(std::uint64_t id, std::uint32_t room = buffer_bytes) {
        b.post_receive(qb, id, {target.sge(0, room)});
    }
    bool arrived(std::uint32_t length, std::uint32_t offset = 0) const {
        Data expected = a.read(source, 0, length);
        expected.push_back(0);
        return b.read(target, offset, length + 1) == expected;
    }

    /// Loses the next `times` frames that `matches` picks.
    void lose(const std::function<bool(const roce::Packet&)>& matches, int times = 1) {
        fate = [matches, times](Frame& frame) mutable {
            return matches(frame.packet()) && times-- > 0 ? std::vector<Duration>{} : std::vector<Duration>{0ns};
        };
    }
    void lose(roce::Operation operation, int times = 1) {
        lose([operation](const roce::Packet& packet) { return operation_of(packet.opcode) == operation; }, times);
    }
    /// Rewrites every frame on the link, with a valid ICRC.
    void rewrite(const std::function<void(roce::Packet&)>& change) {
        fate = [change](Frame& frame) {
            roce::Packet packet = frame.packet();
            change(packet);
            Data room(roce::max_frame_bytes);
            room.resize(roce::build_frame(packet, room).size());
            frame.bytes = room;
            return std::vector<Duration>{0ns};
        };
    }

    template <typename T, typename Describe>
    static std::string take(std::vector<T>& items, Describe describe) {
        std::string text;
        for (const T& item : std::exchange(items, {})) text.append(text.empty() ? "" : " ").append(describe(item));
        return text;
    }
    /// "1:SUCCESS 2:WR_FLUSH_ERR"
    static std::string results(std::vector<Completion>& completions) {
        return take(completions, [](const Completion& one) {
            return std::to_string(one.id) + ":" + std::string(name_of(one.status));
        });
    }
    static std::string rules(Node& node) {
        return take(node.diagnoses, [](const Diagnosis& diagnosis) { return diagnosis.rule; });
    }
    static std::string events(Node& node) {
        return take(node.events, [](const AsyncEvent& event) { return name_of(event.type); });
    }
    /// "WRITE_FIRST:0 WRITE_LAST:1", or "ACK:1": what was sent, with its PSN.
    static std::string wire(Node& node) {
        return take(node.sent, [](const Frame& frame) {
            const roce::Packet packet = frame.packet();
            const bool is_ack = packet.info().kind == roce::PacketKind::ack;
            return std::string(is_ack ? name_of(packet.syndrome) : packet.info().name) + ":" +
                   std::to_string(packet.psn.value());
        });
    }

private:
    std::deque<Sge> sges_;
    std::uint64_t next_id_ = 1;
};

} // namespace rnicsim::rig
