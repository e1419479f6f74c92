#pragma once

#include <rnicsim/interfaces/mlx5/control/ports.hpp>
#include <rnicsim/pcie/blocks.hpp>
#include <rnicsim/pcie/register_socket.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::interfaces::hca {

/// The first two pages of BAR 0: the way to the command queue, the device's health, and its clock.
class InitSegment : public Module, public HealthIf, public pcie::FunctionListenerIf {
public:
    pcie::RegisterSocket registers;
    sc_core::sc_port<CommandQueueIf> commands{"commands"};

    InitSegment(const sc_core::sc_module_name& name, const Pace& pace, bool posted_writes);

    bool running() const override { return state_ == mlx5::InterfaceState::full && !failed_at_; }
    void fail() override;
    void reset_function() override;

private:
    void access(Payload& payload);
    std::uint32_t read(std::uint32_t offset) const;
    void write(std::uint32_t offset, std::uint32_t value);
    void set_state(std::uint32_t value);

    mlx5::InterfaceState state_ = mlx5::InterfaceState::disabled;
    std::optional<Time> failed_at_;
    std::uint32_t queue_high_ = 0;
    std::uint32_t queue_low_ = 0;

    Pipeline pipeline_;
    TimedQueue<Payload*> arrivals_{[this](Payload* payload) { access(*payload); }};

    Counter reads_{*this, "register_reads"};
    Counter writes_{*this, "register_writes"};
    Probe accessed_;
    Probe written_{*this, "write", 1};
    Probe value_{*this, "value", 32};
};

} // namespace rnicsim::interfaces::hca
