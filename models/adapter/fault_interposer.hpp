#pragma once

#include <rnicsim/adapter/device_faults.hpp>
#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/pcie/blocks.hpp>

#include <deque>

namespace rnicsim::adapter {

/// Makes DeviceFaults happen. It stands in the way of commands, interrupts and DMA reads, so no other block knows of
/// it.
class FaultInterposer : public Module, public FirmwareIf, public InterruptIf {
public:
    sc_core::sc_port<FirmwareIf> firmware{"firmware"};
    sc_core::sc_port<InterruptIf> interrupts{"interrupts"};
    sc_core::sc_port<FailureIf> failures{"failures"};
    sc_core::sc_port<pcie::FunctionIf> function{"function"};

    /// An aborted read is answered after `abort_time`.
    FaultInterposer(const sc_core::sc_module_name& name, const DeviceFaults& faults, Duration abort_time);

    /// The socket to bind in place of a DMA client's own: that one, unless a read is to be aborted.
    AnyInitiator& interpose(const char* client_name, AnyInitiator& client);
    /// Those that have not struck yet.
    DeviceFaults pending() const;
    /// After that, software that waits in vain may be blameless.
    bool has_withheld_interrupt() const { return has_withheld_interrupt_; }

    Error accept_command() override;
    void quiesce() override { firmware->quiesce(); }
    device::Firmware& tables() override { return firmware->tables(); }
    void set_mac(const MacAddress& mac) override { firmware->set_mac(mac); }
    void interrupt(InterruptCause cause) override;

private:
    struct DmaTap {
        DmaTap(FaultInterposer& owner, const std::string& name);
        TargetSocket in;
        InitiatorSocket out;
    };

    DeviceFaults faults_;
    const Duration abort_time_;
    std::uint64_t commands_ = 0;
    std::uint64_t interrupts_asked_ = 0;
    bool has_withheld_interrupt_ = false;
    std::deque<DmaTap> taps_;
    TimedQueue<std::function<void()>> timed_faults_{[](const std::function<void()>& strike) { strike(); }};
    Counter aborted_reads_{*this, "aborted_reads"};
};

} // namespace rnicsim::adapter
