#pragma once

#include <support/bench.hpp>

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/net/link.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim::bench {

/// One host's driver with a PD, a CQ and an RC QP.
struct Side {
    explicit Side(Node& node, driver::InterruptMode interrupts = driver::InterruptMode::msix)
        : device(node.machine(), {interrupts, node.address().ipv4}) {}
    Side(Node& node, driver::Machine& machine) : device(machine, node.driver_options()) {}

    Status next_status() { return cq.wait(100ms).value().status; }

    driver::Device device;
    driver::ProtectionDomain pd{device};
    driver::CompletionQueue cq{device, 64};
    driver::QueuePair qp{pd, cq, cq, {.capacity = {.send_sges = 4, .receive_sges = 4}}};
};

inline void connect(Side& a, Side& b) {
    a.qp.connect(b.qp.address());
    b.qp.connect(a.qp.address());
}

/// Two hosts on a cable. The bench's thread drives both.
class Pair : public Bench {
protected:
    explicit Pair(const NodeParameters& parameters = {})
        : host0("host0", parameters, address_of_host(0)), host1("host1", parameters, address_of_host(1)) {
        link.connect(host0, host1);
    }

    Node host0;
    Node host1;
    net::Link link{"link", {}};
};

} // namespace rnicsim::bench
