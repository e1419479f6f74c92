#pragma once

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/device/firmware.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::adapter {

/// The neutral firmware, as a block.
class ResourceManager : public Module, public FirmwareIf {
public:
    sc_core::sc_port<HardwareIf> hardware{"hardware"};
    sc_core::sc_port<BackendControlIf> backend{"backend"};

    /// With `keeps_ledger`, it knows which object has each page.
    ResourceManager(const sc_core::sc_module_name& name, const Capabilities& capabilities, bool keeps_ledger)
        : Module(name), capabilities_(capabilities), keeps_ledger_(keeps_ledger) {}

    Error accept_command() override { return Error::none; }
    void quiesce() override { backend->prepare_for_control(); }
    /// Needs both ports bound.
    device::Firmware& tables() override {
        if (tables_) return *tables_;
        tables_ = std::make_unique<device::Firmware>(capabilities_, *hardware.operator->(), backend->control());
        if (keeps_ledger_) tables_->keep_ledger();
        return *tables_;
    }
    void set_mac(const MacAddress& mac) override {
        backend->set_mac(mac);
        tables().set_node_guid(eui64_of(mac));
    }

private:
    Capabilities capabilities_;
    bool keeps_ledger_;
    std::unique_ptr<device::Firmware> tables_;
};

} // namespace rnicsim::adapter
