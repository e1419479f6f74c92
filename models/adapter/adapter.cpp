#include <rnicsim/adapter/adapter.hpp>

#include <rnicsim/adapter/roce_engine.hpp>
#include <rnicsim/pcie/endpoint.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

Adapter::Adapter(const sc_core::sc_module_name& name, Design design)
    : Module(name, design.simulation), formats_(design.interface.formats), link_parameters_(design.link) {
    if (!formats_ || !design.interface.identity || !design.interface.make_control_plane)
        throw InputError("a host interface needs an identity, queue formats and a control plane");
    in_range(design.parameters);
    Setup setup{design.parameters, design.link, design.mac, *formats_};
    build_blocks(design, setup);
    bind_edge(design);
    bind_data_path();
    control_plane_ = design.interface.make_control_plane(
        setup, {*endpoint_, *msix_, *doorbells_, *completions_, router_->events, *faults_, *faults_,
                faults_->interrupts, std::bind_front(&Adapter::attach_dma, this), design.blocks});
    if (!control_plane_) throw InputError("the host interface has made no control plane");
    design.blocks.require_all_used();
    endpoint_->listeners.bind(*msix_);
    state_order();
    if (design.parameters.check_ownership)
        ownership_checker_ = std::make_unique<OwnershipChecker>(*doorbells_, *work_queues_, dma);
}

void Adapter::build_blocks(Design& design, Setup& setup) {
    Parameters& own = design.parameters;
    Factories& blocks = design.blocks;
    qp_cache_ = blocks.make<ContextCache>("qp_cache", setup, own.qp_cache);
    translation_cache_ = blocks.make<ContextCache>("translation_cache", setup, own.translation_cache);
    if (own.wqe_cache.entries != 0) wqe_cache_ = blocks.make<WqeCache>("wqe_cache", setup, own.wqe_cache);
    mac_ = blocks.make<net::MacBlock, net::Mac>("mac", setup, own.mac);
    if (dynamic_cast<sc_core::sc_module*>(mac_.get()) == nullptr) throw InputError("a MAC must be an sc_module");
    own.roce.completion_rate = design.link.tlp_rate();
    backend_ = blocks.make<Backend, RoceEngine>("roce", setup, own.roce, own.mac);
    backend_->set_mac(design.mac);

    setup.capabilities = formats_->limit(backend_->control().limit(own.limits));
    setup.capabilities.node_guid = eui64_of(design.mac);
    setup.identity = design.interface.identity(setup.capabilities);
    if (own.pci_device_id != 0) setup.identity.device = static_cast<std::uint16_t>(own.pci_device_id);
    identity_ = setup.identity;
    own.msix.vectors = setup.identity.msix_vectors;

    endpoint_ = blocks.make<pcie::EndpointBlock, pcie::Endpoint>("endpoint", setup, setup.identity, design.link);
    doorbells_ = blocks.make<DoorbellBlock, DoorbellDecoder>("doorbells", setup, own.doorbells, *formats_);
    work_queues_ = blocks.make<WorkQueueBlock, WorkQueueEngine>("work_queues", setup, own.work_queues,
                                                                setup.capabilities.max_fast_register_pages);
    completions_ = blocks.make<CqBlock, CqEngine>("completions", setup, own.completions);
    msix_ = blocks.make_replacement<pcie::MsixBlock>("msix", setup);
    if (msix_ && own.msix.make_rtl) throw InputError("the MSI-X controller cannot be replaced by both RTL and a block");
    if (!msix_) msix_ = pcie::MsixBase::make("msix", own.msix);
    dma_ = blocks.make<DmaBlock, DmaEngine>("dma", setup, own.dma, design.link);
    qp_table_ = blocks.make<QpTable>("qp_table", setup, *formats_);
    router_ = blocks.make<CompletionRouter>("router", setup);
    resources_ = blocks.make<ResourceManager>("resources", setup, setup.capabilities, own.check_ownership);
    faults_ = blocks.make<FaultInterposer>("faults", setup, own.faults, 2 * design.link.latency);
}

void Adapter::bind_edge(const Design& design) {
    const pcie::EndpointBlock::Sockets function = endpoint_->sockets();
    AnyInitiator* outermost = &function.dma;
    if (design.with_link) {
        link_ = std::make_unique<pcie::Link>("pcie", design.link);
        config.bind(link_->config.in);
        mmio.bind(link_->mmio.in);
        link_->config.out.bind(function.config);
        link_->mmio.out.bind(function.mmio);
        link_->dma.in.bind(function.dma);
        outermost = &link_->dma.out;
    } else {
        config.bind(function.config);
        mmio.bind(function.mmio);
    }
    bind_sockets(*outermost, dma);
    intx.bind(function.intx);
    if (design.memory_keeps_order) {
        // Behind an endpoint that is not ours, it is the DMA engine that would wait.
        for (AnyInitiator* socket : {outermost, &dma_->sockets().upstream}) {
            if (auto* ours = dynamic_cast<InitiatorSocket*>(socket)) ours->ordering = Ordering::by_target;
        }
    }

    const net::MacBlock::Sockets port = mac_->sockets();
    bind_sockets(port.wire_out, wire_out);
    wire_in.bind(port.wire_in);
}

void Adapter::bind_data_path() {
    doorbells_->work_queues.bind(*work_queues_);
    doorbells_->completions.bind(*completions_);

    work_queues_->requests.bind(*backend_);
    work_queues_->contexts.bind(*qp_cache_);
    work_queues_->failures.bind(*router_);
    completions_->failures.bind(*router_);

    backend_->results.bind(*router_);
    backend_->receives.bind(*work_queues_);
    backend_->qps.bind(*qp_table_);
    backend_->contexts.bind(*qp_cache_);
    backend_->translations.bind(*translation_cache_);
    const Backend::Sockets engine = backend_->sockets();
    if (engine.to_mac != nullptr) bind_sockets(*engine.to_mac, mac_->sockets().from_engine);
    if (engine.from_mac != nullptr) bind_sockets(mac_->sockets().to_engine, *engine.from_mac);
    mac_->link_state.bind(*backend_);

    qp_table_->doorbells.bind(*doorbells_);
    qp_table_->work_queues.bind(*work_queues_);
    qp_table_->receives.bind(*work_queues_);
    qp_table_->completions.bind(*completions_);
    router_->qps.bind(*qp_table_);
    router_->work_queues.bind(*work_queues_);
    router_->completions.bind(*completions_);
    router_->firmware.bind(*resources_);
    resources_->hardware.bind(*qp_table_);
    resources_->backend.bind(*backend_);
    faults_->firmware.bind(*resources_);
    faults_->failures.bind(*router_);
    faults_->function.bind(*endpoint_);

    bind_sockets(dma_->sockets().upstream, endpoint_->sockets().device_dma);
    attach_dma("descriptors", work_queues_->sockets().dma);
    if (engine.dma != nullptr) attach_dma("payload", *engine.dma);
    attach_dma("completions", completions_->sockets().dma);
    attach_dma("messages", msix_->sockets().writes);
    attach_dma("qp_contexts", qp_cache_->dma.socket);
    attach_dma("translations", translation_cache_->dma.socket);
    if (!wqe_cache_) return;
    work_queues_->wqes.bind(*wqe_cache_);
    backend_->wqes.bind(*wqe_cache_);
    attach_dma("wqes", wqe_cache_->dma.socket);
}

void Adapter::attach_dma(const char* client_name, AnyInitiator& client) {
    // Only the DMA engine sees all clients. One that held its own writes back would be passed by the others'.
    if (auto* ours = dynamic_cast<InitiatorSocket*>(&client)) ours->ordering = Ordering::none;
    dma_->attach(client_name, faults_->interpose(client_name, client));
}

// At one instant, what arrives is taken in before what leaves is chosen.
void Adapter::state_order() {
    std::vector<const sc_core::sc_object*> order{
        qp_cache_.get(),    translation_cache_.get(), dynamic_cast<const sc_core::sc_object*>(mac_.get()),
        backend_.get(),     endpoint_.get(),          doorbells_.get(),
        work_queues_.get(), completions_.get()};
    if (wqe_cache_) order.insert(order.begin(), wqe_cache_.get());
    std::ranges::copy(control_plane_->modules(), std::back_inserter(order));
    order.insert(order.end(), {msix_.get(), dma_.get(), faults_.get()});
    order_stages(std::move(order));
}

} // namespace rnicsim::adapter
