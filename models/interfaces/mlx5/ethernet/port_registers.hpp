#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The physical port's state, MTU, speed and flow control.
class PortRegisters final : public CommandSet {
public:
    explicit PortRegisters(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override;
    void clear() override;

private:
    void read_state(Message& message) const;
    void write_state(Message& message);
    void read_mtu(Message& message) const;
    void write_mtu(Message& message);
    void read_speed(Message& message) const;
    void write_speed(Message& message) const;
    void read_flow_control(Message& message) const;
    void write_flow_control(Message& message) const;
    void read_diagnostics(Message& message) const;

    Hca& hca_;
};

/// Refuses an MTU, with the Ethernet header and the FCS, that the port cannot have.
void check_mtu(std::uint32_t mtu);
std::uint32_t port_mtu(const Hca& hca);

} // namespace rnicsim::interfaces::hca::ethernet
