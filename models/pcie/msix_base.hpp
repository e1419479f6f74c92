#pragma once

#include <rnicsim/pcie/blocks.hpp>
#include <rnicsim/pcie/msix_rtl.hpp>
#include <rnicsim/pcie/register_socket.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::pcie {

/// What the MSI-X controllers in C++ and in RTL share: sockets, the messages' timing, counters and probes.
class MsixBase : public MsixBlock {
public:
    RegisterSocket table;
    InitiatorSocket writes;

    struct Parameters {
        std::uint32_t vectors = 3;
        Duration moderation = 0ns;
        Pace pace{};
        MsixRtl::Factory make_rtl; ///< empty for MsixController
        void declare(ParameterList& list);
    };

    static std::unique_ptr<MsixBase> make(const char* name, const Parameters& parameters);

    Sockets sockets() override { return {table, writes}; }

protected:
    MsixBase(const sc_core::sc_module_name& name, const Parameters& parameters);

    /// Must lead to `table.finish()`.
    virtual void access_table(Payload& payload) = 0;
    /// Aligned, and of 4 or 8 bytes.
    static bool well_formed(const Payload& payload);
    void diagnose_access(const Payload& payload) const;
    static std::string name_of_mask(Vector vector, bool of_function);
    void send_message(std::uint32_t vector, std::uint64_t address, std::uint32_t data);
    /// When the next message can start.
    Time free_at() const { return pipeline_.free_at(); }
    /// Forgets the messages that have not left yet.
    void drop_messages() { ++resets_; }
    void show_pending(std::uint64_t bits) { pending_bits_.set(bits); }
    void show_control(bool enabled, bool function_masked);
    /// Every vector is masked again.
    void show_reset();

    const Parameters parameters_;

private:
    struct Message {
        std::uint32_t vector = 0;
        std::uint64_t address = 0;
        std::uint32_t data = 0;
        std::uint64_t resets = 0;
    };

    void start_of_simulation() override { show_reset(); }
    void show_masks(const Payload& access);
    void write(const Message& message);

    std::uint64_t masks_ = 0; ///< as written, for the waves: the table itself may be inside RTL
    std::uint64_t resets_ = 0;
    TimedQueue<Payload*> accesses_{StageOrder{1}, [this](Payload* payload) {
                                       show_masks(*payload);
                                       access_table(*payload);
                                   }};
    TimedQueue<Message> messages_{StageOrder{2}, [this](const Message& message) { write(message); }};
    Pipeline pipeline_{*this, parameters_.pace};
    Counter interrupts_{*this, "interrupts"};
    Probe message_{*this, "message", 1};
    Probe vector_{*this, "vector", 6};
    Probe pending_bits_{*this, "pending", std::max(parameters_.vectors, 8U)};
    Probe mask_bits_{*this, "masked", parameters_.vectors};
    Probe enabled_probe_{*this, "enabled", 1};
    Probe function_mask_probe_{*this, "function_masked", 1};
};

} // namespace rnicsim::pcie
