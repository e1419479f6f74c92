#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/pcie/blocks.hpp>

namespace rnicsim::interfaces {

/// What the registers set in motion. One operation runs at a time. Each calls `done` once, unless the function is reset
/// first.
class OperationIf : public virtual sc_core::sc_interface {
public:
    using Done = std::function<void(Error)>;

    virtual void load_shared_region(BusAddress address, Done done) = 0;
    virtual void control(DeviceControl operation, Done done) = 0;
    virtual void run_command(Done done) = 0;
    virtual void set_mac(const MacAddress& mac) = 0;
};

/// The registers of BAR 1, and the choice between MSI-X and INTx. Derive from it to put your own in its place.
class RegisterBlock : public Module, public adapter::InterruptIf, public pcie::FunctionListenerIf {
public:
    struct Sockets {
        AnyTarget& registers;
        AnyInitiator* dma = nullptr; ///< if any: for the fence that holds INTx behind earlier writes
    };
    virtual Sockets sockets() = 0;
    sc_core::sc_port<OperationIf> operations{"operations"};
    sc_core::sc_port<pcie::FunctionIf> function{"function"};
    sc_core::sc_port<pcie::MsixIf> msix{"msix"};

    // For the report of a hang.
    /// What holds back an interrupt of this cause, from a driver that uses such interrupts.
    virtual std::optional<std::string> mask_holding(InterruptCause /*cause*/) const { return std::nullopt; }
    /// The register that software has yet to read, to learn that the last command has ended.
    virtual std::optional<std::string_view> unread_answer() const { return std::nullopt; }

protected:
    using Module::Module;
};

} // namespace rnicsim::interfaces
