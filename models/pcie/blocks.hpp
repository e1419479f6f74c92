/// What the endpoint and the MSI-X controller are to their neighbours. Derive from a block to put your own in its
/// place.
#pragma once

#include <rnicsim/pcie/config_space.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

enum class Vector : std::uint32_t {};

class FunctionIf : public virtual sc_core::sc_interface {
public:
    virtual bool msix_enabled() const = 0;
    /// The line follows `pending` unless INTx is disabled or MSI-X enabled.
    virtual void set_legacy_interrupt(bool pending) = 0;
    /// From now on nothing is answered and no DMA leaves, as if the card had been pulled.
    virtual void remove() = 0;
};

class FunctionListenerIf : public virtual sc_core::sc_interface {
public:
    /// A function-level reset, or the card's removal.
    virtual void reset_function() = 0;
    /// The two bits of the MSI-X capability's control register, after each configuration write.
    virtual void set_msix_control(bool /*enabled*/, bool /*function_masked*/) {}
};

class MsixIf : public virtual sc_core::sc_interface {
public:
    /// One that the table does not have is ignored.
    virtual void raise(Vector vector) = 0;
    /// For the report of a hang: the mask that holds a message of this vector back, if one does.
    virtual std::optional<std::string> mask_holding(Vector /*vector*/) const { return std::nullopt; }
};

/// One PCI Express function: its configuration space, BAR decoding, and the gate through which all DMA leaves.
class EndpointBlock : public Module, public FunctionIf {
public:
    struct Sockets {
        AnyTarget& config; ///< addressed by offset into the configuration space
        AnyTarget& mmio;   ///< addressed by bus address
        AnyInitiator& dma; ///< towards host memory; also carries MSI-X messages
        sc_core::sc_export<sc_core::sc_signal_in_if<bool>>& intx;
        std::array<AnyInitiator*, bar_count> bars; ///< inwards, addressed by offset into the BAR
        AnyTarget& device_dma;                     ///< from the function's DMA engine
    };
    virtual Sockets sockets() = 0;
    sc_core::sc_port<FunctionListenerIf, 0, sc_core::SC_ZERO_OR_MORE_BOUND> listeners{"listeners"};

    struct MmioAccess {
        Time time = never;
        unsigned bar = 0; ///< an index into `bars`
        std::uint64_t offset = 0;
        std::uint32_t length = 0;
        std::optional<std::uint64_t> written; ///< the first 8 bytes of a write
    };
    /// For diagnoses: the last few accesses that had reached a BAR by now, oldest first.
    virtual std::vector<MmioAccess> recent_accesses() const { return {}; }

protected:
    using Module::Module;
};

/// Turns interrupt requests into MSI-X writes. A masked vector stays pending until it is unmasked.
class MsixBlock : public Module, public MsixIf, public FunctionListenerIf {
public:
    struct Sockets {
        AnyTarget& table;     ///< vector table and pending bits
        AnyInitiator& writes; ///< message writes; bind it where they are ordered behind earlier DMA
    };
    virtual Sockets sockets() = 0;

protected:
    using Module::Module;
};

} // namespace rnicsim::pcie
