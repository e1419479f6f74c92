#pragma once

#include <rnicsim/adapter/adapter.hpp>
#include <rnicsim/host/host.hpp>
#include <rnicsim/interfaces/catalogue.hpp>

namespace rnicsim {

/// One computer, its adapter, and the PCI Express link between them.
struct NodeParameters {
    host::Host::Parameters host;
    pcie::LinkParameters pcie;
    interfaces::Parameters interface;
    adapter::Parameters adapter;
    adapter::Factories blocks;

    adapter::Adapter::Design design(const MacAddress& mac) const {
        return {interfaces::make_interface(interface), adapter, pcie, mac, blocks};
    }

    /// Whether the adapter is a network card too, for Linux's own driver. The reference driver cannot drive it then.
    bool has_netdev() const { return interface.has_mlx5_firmware(); }

    void declare(ParameterList& list) {
        host.declare(list);
        list.group("pcie", pcie);
        list.enter("adapter");
        interface.declare(list);
        adapter.declare(list);
        list.leave();
    }
};

} // namespace rnicsim
