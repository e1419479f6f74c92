#pragma once

#include <rnicsim/adapter/factories.hpp>
#include <rnicsim/adapter/omission.hpp>
#include <rnicsim/adapter/setup.hpp>

namespace rnicsim::adapter {

/// The neutral blocks, for a control plane to bind its own to.
struct DataPath {
    pcie::EndpointBlock& endpoint;          ///< bind its BARs, and add your own modules to its `listeners`
    pcie::MsixBlock& msix;                  ///< bind its `table` to a BAR; the rest of it is bound already
    DoorbellBlock& doorbells;               ///< bind its `pages` to a BAR
    CqBlock& completions;                   ///< bind its `notifications`
    sc_core::sc_port<AsyncEventIf>& events; ///< bind it to what takes asynchronous events
    FirmwareIf& firmware;
    /// Interrupt requests go in here and come out of the port, so that faults can be put between.
    InterruptIf& interrupt_requests;
    sc_core::sc_port<InterruptIf>& interrupts;
    /// Binds a socket to the DMA engine.
    std::function<void(const char* client_name, AnyInitiator& client)> attach_dma;
    Factories& factories;
};

/// The half of a host interface that drives the neutral firmware: its BAR layout, registers, command queue, event
/// queues and vectors. It builds its modules and binds them as it is made, inside the adapter.
class ControlPlane {
public:
    virtual ~ControlPlane() = default;
    /// Its modules, in the order in which their stages run at one instant.
    virtual std::vector<const sc_core::sc_object*> modules() const = 0;
    /// Its interrupts that are held back, and its answers and events that software has not taken. Changes nothing.
    virtual std::vector<Omission> omissions(const Peek& /*peek*/) const { return {}; }
    /// For diagnoses: what lies at this offset of a BAR, if it has a name.
    virtual std::optional<std::string> name_of_place(unsigned /*bar*/, std::uint64_t /*offset*/) const {
        return std::nullopt;
    }
    /// False while a failed device ignores doorbells and drops events, which is no omission of software's.
    virtual bool serves_software() const { return true; }
    /// For one that gives every queue the kernel's context: whether this CQ, and so its QPs, are a program's.
    virtual bool is_programs(CqHandle /*cq*/) const { return false; }
};

/// What one adapter looks like to a driver.
struct HostInterface {
    std::function<pcie::Identity(const Capabilities&)> identity;
    std::shared_ptr<QueueFormats> formats;
    std::function<std::unique_ptr<ControlPlane>(const Setup&, const DataPath&)> make_control_plane;
};

} // namespace rnicsim::adapter
