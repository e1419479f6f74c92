#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/pcie/msix_rtl.hpp>
#include <rnicsim/support/input_error.hpp>

#include <tlm>

#include <string>
#include <vector>

namespace rnicsim {

/// The adapter alone, for a platform of your own. Its sockets speak the TLM-2.0 base protocol with no extension, and
/// any may stay unbound. Build it during elaboration; its modules appear under `name`.
class Nic {
    struct State;
    std::unique_ptr<State> state_;

public:
    using Target = tlm::tlm_target_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND>;
    using Initiator = tlm::tlm_initiator_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND>;

    Target& config;      ///< addressed by offset into the configuration space
    Target& mmio;        ///< addressed by bus address, wherever the BARs were placed
    Initiator& dma;      ///< also carries MSI-X messages
    Initiator& wire_out; ///< a write for each Ethernet frame, without FCS, at the time of its last bit
    Target& wire_in;
    sc_core::sc_export<sc_core::sc_signal_in_if<bool>>& intx;

    struct Options {
        MacAddress mac{0x02, 0x00, 0x0a, 0x00, 0x00, 0x01};
        /// Paths and values, as for --set: `adapter.*`, `pcie.*`, and `simulation.timing`, `quantum` and `seed`. The
        /// last three hold for the whole process, and the first Nic sets them.
        std::vector<std::pair<std::string, std::string>> settings{};
        pcie::MsixRtl::Factory make_msix{}; ///< empty for the model's own MSI-X controller
    };

    /// Throws InputError.
    Nic(const std::string& name, const Options& options);
    ~Nic();
};

} // namespace rnicsim
