#pragma once

#include <rnicsim/driver/device.hpp>
#include <rnicsim/fabric/addresses.hpp>
#include <rnicsim/pcie/link.hpp>
#include <rnicsim/scenario/node_parameters.hpp>
#include <rnicsim/system/simulated_machine.hpp>

namespace rnicsim {

/// One computer with its adapter, joined by a PCI Express link.
class Node : public Module {
public:
    host::Host host;
    pcie::Link pcie;
    adapter::Adapter adapter;
    OuterInitiator& wire_out = adapter.wire_out;
    OuterTarget& wire_in = adapter.wire_in;

    using Parameters = NodeParameters;

    Node(const sc_core::sc_module_name& name, const Parameters& parameters, const HostAddress& address);

    const HostAddress& address() const { return address_; }
    SimulatedMachine& machine() { return machine_; }
    /// Looks at host memory behind the back of any recording, which holds only what a replay will read again.
    adapter::Peek peek() {
        return [this](BusAddress address, Bytes into) { return host.memory.peek(raw(address), into); };
    }
    /// What makes a driver::Device on this host bind the host's IPv4 address.
    driver::Device::Options driver_options() const { return {.ipv4_address = address_.ipv4}; }

private:
    void check_free(const driver::DmaRange& range);

    HostAddress address_;
    SimulatedMachine machine_{host};
};

} // namespace rnicsim
