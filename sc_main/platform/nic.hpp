#pragma once

#include <rnicsim/adapter/adapter.hpp>
#include <rnicsim/pcie/msix_rtl.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/sc_trace.hpp>

#include <string>
#include <vector>

namespace rnicsim {

/// The adapter alone, set up by parameter paths, for a platform of your own. It is an sc_module with the sockets
/// `config`, `mmio`, `dma`, `wire_out` and `wire_in` and the export `intx`, and has a SimulationContext of its own.
class Nic : public adapter::Adapter {
public:
    using Target = OuterTarget;
    using Initiator = OuterInitiator;

    struct Options {
        MacAddress mac{0x02, 0x00, 0x0a, 0x00, 0x00, 0x01};
        /// Paths and values, as for --set: `adapter.*`, `pcie.*`, and `simulation.timing`, `quantum` and `seed`. Of the
        /// last three, those left out are the first Nic's.
        std::vector<std::pair<std::string, std::string>> settings{};
        pcie::MsixRtl::Factory make_msix{}; ///< empty for the model's own MSI-X controller
        // As in Adapter::Design.
        adapter::Factories blocks{};
        bool with_link = false;
        bool memory_keeps_order = false;
    };

    /// Throws InputError.
    Nic(const sc_core::sc_module_name& name, const Options& options);
    Nic(const char* name, const Options& options) : Nic(sc_core::sc_module_name(name), options) {}
    Nic(const std::string& name, const Options& options) : Nic(name.c_str(), options) {}
    explicit Nic(const sc_core::sc_module_name& name);
};

} // namespace rnicsim
