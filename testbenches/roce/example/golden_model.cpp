/// The transport as a golden model, without SystemC: one RDMA WRITE between two ports, with every frame printed.
#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/transport.hpp>

#include <iostream>

using namespace rnicsim;

namespace {

constexpr QpHandle qp{0};

struct Host : roce::Environment {
    std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(page_size);
    MacAddress mac;
    Gid gid;
    roce::Transport transport{{.mac = mac}, *this};
    MemoryKey key{};
    QpNumber number{};
    bool succeeded = false;

    explicit Host(std::uint8_t index) : mac{2, 0, 0, 0, 0, index}, gid(ipv4_gid(0x0a000000 + index)) {
        transport.set_gid(0, GidEntry{gid});
        key = transport.create_region(MrHandle{0}, {.kind = roce::RegionKind::physical, .access = rights::all})
                  .value.local;
        number = transport.create_qp({.handle = qp}).value;
    }

    void connect_to(const Host& peer) {
        transport.modify_qp(qp, qp_mask::state | qp_mask::address | qp_mask::destination_qp | qp_mask::access,
                            {.address = {.destination = peer.gid, .destination_mac = peer.mac},
                             .access = rights::remote_write,
                             .destination_qp = peer.number,
                             .state = QpState::rts});
    }

    void send_all_to(Host& peer) {
        const Time now{};
        std::array<std::uint8_t, roce::max_frame_bytes> room{};
        for (roce::OutgoingPacket packet{room}; transport.next_packet(now, packet, false); packet.frame = room) {
            auto payload = packet.frame.begin() + packet.payload_offset;
            for (const roce::Extent& extent : packet.gather)
                payload = std::copy_n(&memory[raw(extent.address)], extent.length, payload);
            if (!transport.finish_packet(now, packet, true)) continue;
            std::cout << roce::describe(packet.header) << '\n';
            if (const auto arrived = peer.transport.admit(packet.frame)) peer.transport.receive(now, *arrived, {});
        }
    }

    void write_memory(BusAddress address, ConstBytes data) override {
        std::copy(data.begin(), data.end(), &memory[raw(address)]);
    }
    void complete(const Completion& completion, std::uint32_t /*slot*/, bool /*signalled*/) override {
        std::cout << name_of(completion.opcode) << " completed with " << name_of(completion.status) << '\n';
        succeeded = completion.status == Status::success;
    }
    void raise(const AsyncEvent& event) override { std::cout << name_of(event.type) << '\n'; }
    void diagnose(const Diagnosis& diagnosis) override {
        std::cerr << diagnosis.rule << ": " << diagnosis.detail << '\n';
    }
};

} // namespace

int main() {
    Host writer{1};
    Host target{2};
    writer.connect_to(target);
    target.connect_to(writer);

    std::fill_n(writer.memory.begin(), 2500, 0x5a);
    const Sge source{0, 2500, writer.key};
    writer.transport.post_send(qp, {.opcode = Opcode::write, .sges = {&source, 1}, .remote_key = target.key}, {}, {});
    writer.send_all_to(target);
    target.send_all_to(writer);
    return writer.succeeded && target.memory == writer.memory ? 0 : 1;
}
