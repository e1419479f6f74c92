#pragma once

#include <rnicsim/pcie/msix_rtl.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

enum class Vector : std::uint32_t {};

/// Turns interrupt requests into MSI-X writes. A masked vector stays pending until it is unmasked.
class MsixBlock : public Module {
public:
    TargetSocket table;     ///< vector table and pending bits
    InitiatorSocket writes; ///< message writes; bind it where they are ordered behind earlier DMA

    struct Parameters {
        std::uint32_t vectors = 3; ///< at most 64
        Duration moderation = 0ns;
        MsixRtl::Factory make_rtl; ///< empty for MsixController
        void declare(ParameterList& list);
    };

    static std::unique_ptr<MsixBlock> make(const char* name, const Parameters& parameters);

    virtual void raise(Vector vector) = 0;
    /// The two bits of the capability's control register.
    virtual void set_control(bool enabled, bool function_masked) = 0;
    virtual void reset() = 0;

protected:
    MsixBlock(const sc_core::sc_module_name& name, const Parameters& parameters);

    /// Must lead to a response on `table`.
    virtual void access_table(Payload& payload) = 0;
    /// Aligned, and of 4 or 8 bytes.
    static bool well_formed(const Payload& payload);
    void diagnose_access(const Payload& payload) const;
    void send_message(std::uint32_t vector, std::uint64_t address, std::uint32_t data);
    void show_pending(std::uint64_t bits) { pending_bits_.set(bits & 0xff); }

    const Parameters parameters_;

private:
    TimedQueue<Payload*> requests_{[this](Payload* payload) { access_table(*payload); }};
    Counter interrupts_{*this, "interrupts"};
    Probe message_{*this, "message", 1};
    Probe vector_{*this, "vector", 6};
    Probe pending_bits_{*this, "pending", 8};
};

/// The block in C++, without a clock.
class MsixController final : public MsixBlock {
public:
    MsixController(const sc_core::sc_module_name& name, const Parameters& parameters);

    void raise(Vector vector) override;
    void set_control(bool enabled, bool function_masked) override;
    void reset() override;

private:
    struct Entry {
        std::uint64_t address = 0;
        std::uint32_t data = 0;
        std::uint32_t control = 1; ///< bit 0 masks the vector
    };

    void access_table(Payload& payload) override;
    void send_pending();

    std::vector<Entry> entries_;
    std::vector<Time> quiet_until_;
    std::uint64_t pending_ = 0;
    bool open_ = false;
    Timer sender_{[this] { send_pending(); }};
};

} // namespace rnicsim::pcie
