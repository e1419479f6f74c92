#pragma once

#include <rnicsim/interfaces/mlx5/control/ports.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::interfaces::hca {

/// Divides BAR 0. The MSI-X table is addressed from its own start, all else by offset into the BAR.
class BarDecoder : public Module {
public:
    TargetSocket bar;
    InitiatorSocket segment;
    InitiatorSocket msix;
    InitiatorSocket eq_doorbells;
    InitiatorSocket pages;
    sc_core::sc_port<HealthIf> health{"health"};

    explicit BarDecoder(const sc_core::sc_module_name& name);

private:
    void route(Payload& payload, Time at, Timing timing);
};

} // namespace rnicsim::interfaces::hca
