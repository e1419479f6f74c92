// Host 0 writes a greeting into host 1's memory, over a link that loses the first attempt.
#include <rnicsim/platform/testbench.hpp>

#include <systemc>

#include <iostream>

using namespace rnicsim;

namespace {

struct Peer {
    driver::QpAddress qp;
    std::uint64_t address = 0;
    MemoryKey key{};
};

void greet(Testbench& bench, std::array<Peer, 2>& peers, std::size_t host, driver::Device& device) {
    driver::ProtectionDomain pd(device);
    const driver::HostBuffer buffer(device.machine(), 4096);
    const driver::MemoryRegion region(pd, buffer);
    driver::CompletionQueue cq(device, 16);
    driver::QueuePair qp(pd, cq, cq, {});

    peers[host] = {qp.address(), region.address(), region.remote_key()};
    bench.meet(device);
    const Peer& peer = peers[1 - host];
    qp.connect(peer.qp);
    if (host == 1 && qp.post_receive(ReceiveRequest{}) != Error::none) throw std::runtime_error("cannot post");
    bench.meet(device);

    if (host == 0) {
        constexpr std::string_view greeting = "hello over RDMA";
        std::copy(greeting.begin(), greeting.end(), buffer.bytes().begin());
        const Sge sge = region.sge(0, greeting.size());
        const SendRequest request{.opcode = Opcode::write_with_immediate,
                                  .sges = {&sge, 1},
                                  .remote_address = peer.address,
                                  .remote_key = peer.key};
        if (qp.post_send(request) != Error::none) throw std::runtime_error("cannot post");
    }
    const auto completion = cq.wait(1s);
    if (!completion || completion->status != Status::success) throw std::runtime_error("the write failed");
    if (host == 1) std::cout << "host1 got: " << buffer.bytes().data() << '\n';
    bench.meet(device);
}

} // namespace

int sc_main(int /*argc*/, char** /*argv*/) {
    Testbench bench;
    bench.set("adapter.mac.rate", "25 Gb/s");
    bench.add_fault("drop write nth=1");
    std::array<Peer, 2> peers;
    for (const std::size_t host : {0, 1}) {
        bench.add_program(host, [&, host](driver::Device& device) { greet(bench, peers, host, device); });
    }
    if (!bench.run()) return 1;
    std::cout << "frames dropped: " << bench.statistic("fabric.link.a_to_b", "dropped") << '\n';
    return 0;
}
