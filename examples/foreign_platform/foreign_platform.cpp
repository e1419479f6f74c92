// Two adapters in a platform made only of TLM-2.0's own utility sockets. One writes into the other's memory.
// Usage: foreign_platform [lt|at] [WAVES.vcd]
#include "computer.hpp"

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/kit/checkers.hpp>
#include <rnicsim/platform/nic.hpp>
#include <rnicsim/platform/wave_trace.hpp>

#include <iostream>

using namespace rnicsim;

namespace {

/// One direction of a cable.
struct Wire : sc_core::sc_module {
    tlm_utils::simple_target_socket<Wire> in{"in"};
    tlm_utils::simple_initiator_socket<Wire> out{"out"};

    explicit Wire(const sc_core::sc_module_name& name) : sc_module(name) {
        in.register_b_transport(this, &Wire::carry);
    }

    void carry(tlm::tlm_generic_payload& frame, sc_core::sc_time& delay) {
        delay += sc_core::sc_time(20, sc_core::SC_NS);
        out->b_transport(frame, delay);
    }
};

struct Board : sc_core::sc_module {
    Computer computer{"computer"};
    Nic nic;
    Wire wire{"wire"};

    Board(const sc_core::sc_module_name& name, const Nic::Options& options) : sc_module(name), nic("nic", options) {
        computer.config.bind(nic.config);
        computer.mmio.bind(nic.mmio);
        nic.dma.bind(computer.dma);
        nic.wire_out.bind(wire.in);
    }
};

constexpr std::uint32_t message_bytes = 20000;

struct Software {
    Computer& computer;
    driver::Device device{computer, {}};
    driver::ProtectionDomain pd{device};
    driver::HostBuffer buffer{computer, message_bytes};
    driver::MemoryRegion region{pd, buffer};
    driver::CompletionQueue cq{device, 4};
    driver::QueuePair qp{pd, cq, cq, {}};
};

bool write_across(Board& from, Board& to) {
    Software sender{from.computer};
    Software receiver{to.computer};
    sender.qp.connect(receiver.qp.address());
    receiver.qp.connect(sender.qp.address());

    std::ranges::fill(sender.buffer.bytes(), 7);
    const Sge sge = sender.region.sge(0, message_bytes);
    sender.cq.arm();
    sender.qp.post_send({.opcode = Opcode::write,
                         .sges = {&sge, 1},
                         .remote_address = receiver.region.address(),
                         .remote_key = receiver.region.remote_key()});
    if (!sender.cq.wait_for_notification(1ms)) return false;
    const auto completion = sender.cq.wait(0ns);
    to.computer.sleep_until(to.computer.now() + 10us); // an ACK does not wait for the writes to land
    std::cout << std::ranges::count(receiver.buffer.bytes(), 7) << " bytes arrived\n";
    return completion && completion->status == Status::success;
}

} // namespace

int sc_main(int argc, char** argv) {
    int violations = 0;
    kit::Checkers checkers([&](const std::string& violation) {
        std::cerr << violation << '\n';
        ++violations;
    });
    Board left("left", {.settings = {{"simulation.timing", argc > 1 ? argv[1] : "at"}}});
    Board right("right", {.mac = {2, 0, 0, 0, 0, 2}, .settings = {{"adapter.interface", "native"}}});
    left.wire.out.bind(right.nic.wire_in);
    right.wire.out.bind(left.nic.wire_in);
    WaveTrace waves({.vcd = argc > 2 ? argv[2] : ""});

    bool completed = false;
    sc_core::sc_spawn([&] {
        completed = write_across(left, right);
        sc_core::sc_pause();
    });
    sc_core::sc_start(1, sc_core::SC_SEC);
    checkers.check_wire();
    return waves.close() && completed && violations == 0 ? 0 : 1;
}
