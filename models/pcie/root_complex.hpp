#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

/// Writes to this window are interrupt messages, as on x86.
inline constexpr std::uint64_t interrupt_window = 0xfee0'0000;
inline constexpr std::uint64_t interrupt_window_size = 1 * MiB;
/// The one function behind the root port, 01:00.0, as an offset into the enhanced configuration space.
inline constexpr std::uint64_t device_config_base = 1 << 20;

/// Joins the CPU and memory to one PCI Express link. A read that nobody answers gives the CPU all ones, and an
/// interrupt is delivered only after every earlier write has reached memory.
class RootComplex : public Module {
public:
    TargetSocket cpu_config; ///< addressed by bus << 20 | device << 15 | function << 12 | offset
    TargetSocket cpu_mmio;
    InitiatorSocket interrupts; ///< message writes, to the CPU
    InitiatorSocket memory;
    InitiatorSocket config; ///< to the link, like the next
    InitiatorSocket mmio;
    TargetSocket dma; ///< from the link

    enum class Passage : std::uint8_t { config, mmio, answer, message };
    /// Sees the CPU's accesses as they come, their answers, and interrupt messages.
    std::function<void(Passage, const Payload&, Time)> on_passage;

    struct Parameters {
        Duration mmio_latency = 90ns;
        Duration dma_latency = 70ns;
        void declare(ParameterList& list);
    };

    RootComplex(const sc_core::sc_module_name& name, const Parameters& parameters);

private:
    void route_config(Payload& payload, Time at, Timing timing);
    void route_mmio(Payload& payload, Time at, Timing timing);
    void answer_cpu(TargetSocket& socket, Payload& payload, Time at);
    void route_dma(Payload& payload, Time at, Timing timing);
    void hold_message(Payload& message, Time at, Timing timing);
    void finish_memory_access(Payload& payload, Time at);
    void deliver_message(Time at);
    bool grant_dmi(Payload& payload, tlm::tlm_dmi& dmi);

    struct HeldMessage {
        Payload* fence = nullptr;
        Payload* message = nullptr;
        Timing timing{};
    };

    Parameters parameters_;
    Fifo<HeldMessage> held_messages_;
    Counter dma_reads_{*this, "dma_reads"};
    Counter dma_writes_{*this, "dma_writes"};
    Counter messages_{*this, "interrupts"};
    Counter master_aborts_{*this, "master_aborts"};
    Probe dma_request_{*this, "dma_request", 1};
    Probe message_{*this, "interrupt", 1};
};

} // namespace rnicsim::pcie
