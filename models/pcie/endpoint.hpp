#pragma once

#include <rnicsim/pcie/blocks.hpp>

namespace rnicsim::pcie {

/// The model's own EndpointBlock.
class Endpoint : public EndpointBlock {
public:
    TargetSocket config;
    TargetSocket mmio;
    InitiatorSocket dma;
    sc_core::sc_export<sc_core::sc_signal_in_if<bool>> intx{"intx"};
    std::array<InitiatorSocket, bar_count> bars;
    TargetSocket device_dma;

    Endpoint(const sc_core::sc_module_name& name, const Identity& identity, const LinkParameters& link);

    Sockets sockets() override { return {config, mmio, dma, intx, {&bars[0], &bars[1], &bars[2]}, device_dma}; }
    bool msix_enabled() const override { return space_.msix_enabled(); }
    void set_legacy_interrupt(bool pending) override;
    void remove() override;
    std::vector<MmioAccess> recent_accesses() const override;

private:
    void access_config(Payload& payload);
    void write_config(std::uint64_t offset, ConstBytes data);
    void reset_listeners();
    void route_mmio(Payload& payload, Time at, Timing timing);
    [[gnu::cold]] void refuse_mmio(Payload& payload, Time at, std::string_view rule, std::string detail);
    void forward_dma(Payload& payload, Time at, Timing timing);
    void finish_dma(Payload& payload, Time at);
    bool may_master() const { return space_.bus_master_enabled() && space_.powered() && !removed_; }

    ConfigSpace space_;
    TimedQueue<Payload*> config_requests_{[this](Payload* payload) { access_config(*payload); }};
    sc_core::sc_signal<bool, sc_core::SC_UNCHECKED_WRITERS> intx_line_{"intx_line"};
    std::array<MmioAccess, 32> history_;
    std::size_t accesses_ = 0;
    bool removed_ = false;
    bool legacy_pending_ = false;
    bool master_fault_reported_ = false;

    Counter config_reads_{*this, "config_reads"};
    Counter config_writes_{*this, "config_writes"};
    Counter mmio_reads_{*this, "mmio_reads"};
    Counter mmio_writes_{*this, "mmio_writes"};
    Counter refused_{*this, "refused_requests"};
    Counter function_resets_{*this, "function_resets"};
    Probe config_access_{*this, "config_access", 1};
    Probe config_offset_{*this, "config_offset", 12};
    Probe mmio_access_{*this, "mmio_access", 1};
    Probe mmio_address_{*this, "mmio_address", 64};
    Probe bus_master_{*this, "bus_master", 1};
    Probe intx_level_{*this, "intx", 1};
};

} // namespace rnicsim::pcie
