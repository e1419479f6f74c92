#pragma once

#include <rnicsim/adapter/completion_router.hpp>
#include <rnicsim/adapter/fault_interposer.hpp>
#include <rnicsim/adapter/host_interface.hpp>
#include <rnicsim/adapter/ownership_checker.hpp>
#include <rnicsim/adapter/qp_table.hpp>
#include <rnicsim/adapter/resource_manager.hpp>
#include <rnicsim/pcie/link.hpp>

namespace rnicsim::adapter {

/// The whole adapter: it builds the blocks and binds them. Its sockets speak the TLM-2.0 base protocol with no
/// extension, and any may stay unbound.
class Adapter : public Module {
public:
    OuterTarget config{"config"};        ///< addressed by offset into the configuration space
    OuterTarget mmio{"mmio"};            ///< addressed by bus address, wherever the BARs were placed
    OuterInitiator dma{"host_memory"};   ///< also carries MSI-X messages
    OuterInitiator wire_out{"wire_out"}; ///< a write for each Ethernet frame, without FCS, at the time of its last bit
    OuterTarget wire_in{"wire_in"};
    sc_core::sc_export<sc_core::sc_signal_in_if<bool>> intx{"intx"};

    struct Design {
        HostInterface interface;
        Parameters parameters{};
        pcie::LinkParameters link{};
        MacAddress mac{0x02, 0x00, 0x0a, 0x00, 0x00, 0x01};
        Factories blocks{};
        /// Puts the PCI Express link, with its latency and serialisation, between the endpoint and the sockets.
        bool with_link = false;
        /// Vouches that what is behind `dma` carries requests out in order, so that none need wait for another's
        /// answer.
        bool memory_keeps_order = false;
        std::optional<SimulationSettings> simulation{}; ///< if set, the adapter has a context of its own
    };

    /// Throws InputError.
    Adapter(const sc_core::sc_module_name& name, Design design);

    const pcie::Identity& identity() const { return identity_; }
    const pcie::LinkParameters& link_parameters() const { return link_parameters_; }
    pcie::EndpointBlock& endpoint() const { return *endpoint_; }
    WorkQueueBlock& work_queues() const { return *work_queues_; }
    CqBlock& completions() const { return *completions_; }
    const ControlPlane& control_plane() const { return *control_plane_; }
    net::MacBlock& mac() const { return *mac_; }
    Backend& backend() const { return *backend_; }
    const QpTable& qp_table() const { return *qp_table_; }
    const device::Firmware& firmware() const { return resources_->tables(); }
    const FaultInterposer& faults() const { return *faults_; }

private:
    void build_blocks(Design& design, Setup& setup);
    void bind_edge(const Design& design);
    void bind_data_path();
    void attach_dma(const char* client_name, AnyInitiator& client);
    void state_order();

    std::shared_ptr<QueueFormats> formats_; ///< outlives the blocks, whose codecs may refer to it
    pcie::LinkParameters link_parameters_;
    pcie::Identity identity_;
    std::unique_ptr<ContextCache> qp_cache_;
    std::unique_ptr<ContextCache> translation_cache_;
    std::unique_ptr<WqeCache> wqe_cache_; ///< if it has a size
    std::unique_ptr<net::MacBlock> mac_;
    std::unique_ptr<Backend> backend_;
    std::unique_ptr<pcie::EndpointBlock> endpoint_;
    std::unique_ptr<DoorbellBlock> doorbells_;
    std::unique_ptr<WorkQueueBlock> work_queues_;
    std::unique_ptr<CqBlock> completions_;
    std::unique_ptr<pcie::MsixBlock> msix_;
    std::unique_ptr<DmaBlock> dma_;
    std::unique_ptr<QpTable> qp_table_;
    std::unique_ptr<CompletionRouter> router_;
    std::unique_ptr<ResourceManager> resources_;
    std::unique_ptr<FaultInterposer> faults_;
    std::unique_ptr<ControlPlane> control_plane_;
    std::unique_ptr<pcie::Link> link_;
    std::unique_ptr<OwnershipChecker> ownership_checker_;
};

} // namespace rnicsim::adapter
