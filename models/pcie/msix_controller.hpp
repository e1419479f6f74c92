#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

enum class Vector : std::uint32_t {};

/// Turns interrupt requests into MSI-X writes. A masked vector stays pending until it is unmasked.
class MsixController : public Module {
public:
    TargetSocket table;     ///< vector table and pending bits
    InitiatorSocket writes; ///< message writes; bind it where they are ordered behind earlier DMA

    struct Parameters {
        std::uint32_t vectors = 3; ///< at most 64
        Duration moderation = 0ns;
        void declare(ParameterList& list);
    };

    MsixController(const sc_core::sc_module_name& name, const Parameters& parameters);

    void raise(Vector vector);
    /// The two bits of the capability's control register.
    void set_control(bool enabled, bool function_masked);
    void reset();

private:
    struct Entry {
        std::uint64_t address = 0;
        std::uint32_t data = 0;
        std::uint32_t control = 1; ///< bit 0 masks the vector
    };

    void access_table(Payload& payload);
    void send_pending();

    Parameters parameters_;
    std::vector<Entry> entries_;
    std::vector<Time> quiet_until_;
    std::uint64_t pending_ = 0;
    bool open_ = false;
    TimedQueue<Payload*> requests_{[this](Payload* payload) { access_table(*payload); }};
    Timer sender_{[this] { send_pending(); }};

    Counter interrupts_{*this, "interrupts"};
    Probe message_{*this, "message", 1};
    Probe vector_{*this, "vector", 6};
    Probe pending_bits_{*this, "pending", 8};
};

} // namespace rnicsim::pcie
