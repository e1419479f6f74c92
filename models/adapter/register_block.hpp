#pragma once

#include <rnicsim/abi/registers.hpp>
#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::adapter {

/// What the registers set in motion. Each operation calls `done` once, unless the function is reset first.
class RegisterTarget {
public:
    using Done = std::function<void(Error)>;
    virtual ~RegisterTarget() = default;

    virtual void load_shared_region(BusAddress address, Done done) = 0;
    virtual void control(DeviceControl operation, Done done) = 0;
    virtual void run_command(Done done) = 0;
};

/// The registers of BAR 1, and the choice between MSI-X and INTx. Accesses are served in order, and wait while an
/// earlier one's operation runs: so reading ERR waits for the command, and the write to DSRHIGH for the capabilities.
class RegisterBlock : public Module {
public:
    TargetSocket registers;
    DmaPort dma{"dma"}; ///< only to hold INTx behind earlier writes
    /// Sends an MSI-X message, or returns false if MSI-X is off.
    std::function<bool(InterruptCause)> send_message;
    std::function<void(bool pending)> set_legacy_interrupt;
    std::function<void(const MacAddress&)> on_mac_change;

    RegisterBlock(const sc_core::sc_module_name& name, std::uint32_t version, const MacAddress& mac,
                  RegisterTarget& target);

    void interrupt(InterruptCause cause);
    /// A function-level reset.
    void reset();

private:
    void serve();
    void access(Payload& payload);
    std::uint32_t read(std::uint32_t offset);
    void write(std::uint32_t offset, std::uint32_t value);
    RegisterTarget::Done begin_operation();
    void signal_causes();
    void mask_interrupts();

    const std::uint32_t version_;
    const MacAddress factory_mac_;
    RegisterTarget& target_;
    MacAddress mac_;
    std::uint32_t region_low_ = 0;
    std::uint32_t error_ = 0;
    std::uint32_t causes_ = 0;
    std::uint32_t mask_ = ~0U;

    bool busy_ = false;
    Payload* held_write_ = nullptr;
    Fifo<Payload*> waiting_;
    TimedQueue<Payload*> arrivals_;
    Timer resume_{[this] { serve(); }};

    Counter reads_{*this, "register_reads"};
    Counter writes_{*this, "register_writes"};
    Counter legacy_interrupts_{*this, "legacy_interrupts"};
    Probe accessed_;
    Probe written_{*this, "write", 1};
    Probe value_{*this, "value", 32};
    Probe busy_probe_{*this, "busy", 1};
};

} // namespace rnicsim::adapter
