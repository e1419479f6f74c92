#include <rnicsim/adapter/adapter.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/adapter/request_observer.hpp>
#include <rnicsim/adapter/retry_observer.hpp>

namespace rnicsim::adapter {
namespace {

void declare_limits(ParameterList& list, Capabilities& limits) {
    constexpr Range<std::uint32_t> handles{2, 1 << 24};
    list.enter("limits");
    list.add("contexts", limits.max_contexts, {2, 16384}, "Doorbell pages, the kernel's included");
    list.add("pds", limits.max_pds, handles, "Protection domains; handles start at 1 and stay below each limit");
    list.add("mrs", limits.max_mrs, {2, 1 << 22}, "Memory regions");
    list.add("windows", limits.max_windows, {2, 1 << 22}, "Memory windows");
    list.add("cqs", limits.max_cqs, handles, "Completion queues");
    list.add("qps", limits.max_qps, {2, 1 << 23}, "Queue pairs");
    list.add("srqs", limits.max_srqs, handles, "Shared receive queues");
    list.add("address_handles", limits.max_address_handles, handles, "Address handles, which the driver counts");
    list.add_size("mr_size", limits.max_mr_size, {4 * KiB, 64 * GiB}, "Length of one memory region");
    list.add("cq_entries", limits.max_cq_entries, {1, 1 << 22}, "Entries of one completion queue");
    list.add("queue_requests", limits.max_queue_requests, {1, 32768}, "Requests in one send or receive queue");
    list.add("sges", limits.max_sges, {1, 64}, "Scatter-gather entries of one request");
    list.add("inline_bytes", limits.max_inline_bytes, {0, 2048}, "Inline data of one request");
    list.add("reads", limits.max_reads, {1, 255}, "Outstanding READs and atomics of one QP, each way");
    list.add("multicast_groups", limits.max_multicast_groups, {1, 65536}, "Multicast groups");
    list.add("gids", limits.gid_table_size, {2, 256}, "Entries of the GID table");
    list.leave();
}

QueueId send_queue(QpHandle qp) { return {Doorbell::Kind::send, raw(qp)}; }
QueueId own_receive_queue(QpHandle qp) { return {Doorbell::Kind::receive, raw(qp)}; }
QueueId shared_queue(SrqHandle srq) { return {Doorbell::Kind::shared_receive, raw(srq)}; }
bool is_for_cq(const Doorbell& doorbell) { return doorbell.kind >= Doorbell::Kind::arm; }

} // namespace

void Adapter::Parameters::declare(ParameterList& list) {
    list.add_hex("pci_device_id", pci_device_id, {0, 0xfffe}, "The PCI device id; 0 takes the host interface's");
    list.add("check_ownership", check_ownership,
             "Report descriptors changed and pages freed while the adapter has them; on under exec and vm");
    declare_limits(list, limits);
    list.group("msix", msix);
    list.group("doorbells", doorbells);
    list.group("firmware", firmware);
    list.group("dma", dma);
    list.group("work_queues", work_queues);
    list.group("completions", completions);
    list.group("qp_cache", qp_cache);
    list.group("translation_cache", translation_cache);
    list.group("roce", roce);
    list.group("mac", mac);
    list.group("fault", faults);
}

Adapter::Adapter(const sc_core::sc_module_name& name, const Parameters& parameters, const pcie::LinkParameters& link,
                 const MacAddress& mac_address, std::unique_ptr<HostInterface> interface,
                 const BackendFactory& make_backend)
    : Module(name), interface_(std::move(interface)), qp_cache_("qp_cache", parameters.qp_cache),
      translation_cache_("translation_cache", parameters.translation_cache), mac("mac", parameters.mac),
      backend_(make_backend ? make_backend(*this) : make_roce_engine(parameters)),
      firmware_(offered_capabilities(parameters, mac_address), *this, backend_->control()),
      endpoint("endpoint", identity(parameters), link),
      doorbells_("doorbells", parameters.doorbells, *interface_, *this),
      work_queues_("work_queues", parameters.work_queues, *backend_, qp_cache_,
                   firmware_.capabilities().max_fast_register_pages),
      completions_("completions", parameters.completions, *interface_), async_ring_("async_ring", *interface_),
      commands_("firmware", parameters.firmware, *interface_, firmware_, async_ring_, completions_.notifications),
      registers_("registers", interface_->version(), mac_address, commands_),
      msix_(pcie::MsixBlock::make("msix", parameters.msix)),
      dma_("dma", parameters.dma, link,
           {"firmware", "descriptors", "payload", "completions", "notifications", "events", "messages", "intx",
            "qp_contexts", "translations"}) {
    backend_->set_mac(mac_address);
    bind_sockets();
    connect_control();
    faults_ = parameters.faults;
    arm_faults();
    if (parameters.check_ownership) watch_ownership();
}

std::unique_ptr<Backend> Adapter::make_roce_engine(const Parameters& parameters) {
    auto engine = std::make_unique<RoceEngine>("roce", parameters.roce, parameters.mac,
                                               static_cast<BackendHost&>(*this), qp_cache_, translation_cache_);
    engine->to_mac.bind(mac.from_engine);
    mac.to_engine.bind(engine->from_mac);
    mac.on_link_change = [target = engine.get()](bool up) { target->set_link_up(up); };
    return engine;
}

Capabilities Adapter::offered_capabilities(const Parameters& parameters, const MacAddress& mac_address) {
    Capabilities offered = interface_->limit(backend_->control().limit(parameters.limits));
    offered.node_guid = eui64_of(mac_address);
    return offered;
}

pcie::Identity Adapter::identity(const Parameters& parameters) const {
    pcie::Identity identity = interface_->identity();
    if (parameters.pci_device_id != 0) identity.device = static_cast<std::uint16_t>(parameters.pci_device_id);
    std::uint64_t& doorbells = identity.bar_sizes[doorbell_bar];
    doorbells = std::bit_ceil(std::max(doorbells, firmware_.capabilities().max_contexts * page_size));
    return identity;
}

void Adapter::bind_sockets() {
    endpoint.bars[pcie::msix_bar].bind(msix_->table);
    endpoint.bars[register_bar].bind(registers_.registers);
    endpoint.bars[doorbell_bar].bind(doorbells_.pages);
    dma_.upstream.bind(endpoint.device_dma);

    commands_.dma.socket.bind(dma_.client("firmware"));
    work_queues_.dma.socket.bind(dma_.client("descriptors"));
    backend_->dma.socket.bind(dma_.client("payload"));
    completions_.dma.socket.bind(dma_.client("completions"));
    completions_.notifications.dma.socket.bind(dma_.client("notifications"));
    async_ring_.dma.socket.bind(dma_.client("events"));
    msix_->writes.bind(dma_.client("messages"));
    registers_.dma.socket.bind(dma_.client("intx"));
    qp_cache_.dma.socket.bind(dma_.client("qp_contexts"));
    translation_cache_.dma.socket.bind(dma_.client("translations"));
}

void Adapter::connect_control() {
    endpoint.on_config_change = [this] {
        msix_->set_control(endpoint.config_space().msix_enabled(), endpoint.config_space().msix_function_masked());
    };
    endpoint.on_function_reset = [this] {
        commands_.reset();
        registers_.reset();
        msix_->reset();
    };

    commands_.interrupt = [this] { interrupt(InterruptCause::command); };
    async_ring_.interrupt = [this] { interrupt(InterruptCause::async_event); };
    completions_.notifications.interrupt = [this] { interrupt(InterruptCause::completion); };
    registers_.send_message = [this](InterruptCause cause) {
        if (endpoint.config_space().msix_enabled()) msix_->raise(pcie::Vector{raw(cause)});
        return endpoint.config_space().msix_enabled();
    };
    registers_.set_legacy_interrupt = [this](bool pending) { endpoint.set_legacy_interrupt(pending); };
    registers_.on_mac_change = [this](const MacAddress& address) {
        backend_->set_mac(address);
        firmware_.set_node_guid(eui64_of(address));
    };

    commands_.before_change = [this] { backend_->prepare_for_control(); };
    completions_.on_failure = [this](CqHandle cq) {
        raise({EventType::cq_error, raw(cq)});
        fail_qps(firmware_.users_of(cq));
    };
    work_queues_.on_failure = [this](QueueId queue) {
        if (queue.kind != Doorbell::Kind::shared_receive) return fail_qps({QpHandle{queue.handle}});
        raise({EventType::srq_error, queue.handle});
        fail_qps(firmware_.users_of(SrqHandle{queue.handle}));
    };
}

void Adapter::fail_qps(const std::vector<QpHandle>& qps) {
    backend_->prepare_for_control();
    for (const QpHandle qp : qps) {
        if (firmware_.fail_qp(qp)) raise({EventType::qp_fatal, raw(qp)});
    }
}

void Adapter::open_context(ContextHandle context, std::uint32_t first_page, std::uint32_t pages) {
    doorbells_.assign_pages(context, first_page, pages);
}

void Adapter::close_context(ContextHandle context) { doorbells_.release_pages(context); }

void Adapter::open_cq(CqHandle cq, ContextHandle context, const RingSpec& ring, PageList pages) {
    completions_.open(cq, context, interface_->open_completion_queue(cq, context, ring, std::move(pages)));
}

void Adapter::resize_cq(CqHandle cq, const RingSpec& ring, PageList pages) {
    const ContextHandle context = completions_.owner_of(cq).value_or(kernel_context);
    completions_.resize(cq, interface_->open_completion_queue(cq, context, ring, std::move(pages)));
}

void Adapter::close_cq(CqHandle cq) { completions_.close(cq); }

void Adapter::open_srq(SrqHandle srq, ContextHandle context, const command::CreateSrq& command, PageList pages) {
    work_queues_.open(shared_queue(srq), raw(srq), context,
                      interface_->open_shared_queue(srq, command, std::move(pages)));
    if (command.xrc_domain != PdHandle{}) xrc_srqs_[srq] = command;
}

void Adapter::close_srq(SrqHandle srq) {
    work_queues_.close(shared_queue(srq));
    xrc_srqs_.erase(srq);
}

void Adapter::open_qp(const QpInfo& qp, const command::CreateQp& command, PageList send_pages, PageList receive_pages) {
    std::unique_ptr<WorkQueueCodec> sends;
    std::unique_ptr<WorkQueueCodec> receives;
    if (command.send_ring.slots != 0) sends = interface_->open_send_queue(qp, command.send_ring, std::move(send_pages));
    if (command.receive_ring.slots != 0 && qp.srq == no_srq) {
        receives = interface_->open_receive_queue(qp, command.receive_ring, std::move(receive_pages));
    }
    if (sends) work_queues_.open(send_queue(qp.handle), raw(qp.number), qp.context, std::move(sends));
    if (receives) work_queues_.open(own_receive_queue(qp.handle), raw(qp.number), qp.context, std::move(receives));
    if (raw(qp.handle) >= qps_.size()) qps_.resize(raw(qp.handle) + 1);
    qps_[raw(qp.handle)] = qp;
}

void Adapter::qp_moved(QpHandle qp, QpState state) {
    if (state == QpState::reset) {
        work_queues_.reset(send_queue(qp));
        work_queues_.reset(own_receive_queue(qp));
    } else {
        // A queue without doorbells may hold requests by now, to use or to flush.
        work_queues_.find_receives(receive_queue_of(qp), {});
        if (state == QpState::error) work_queues_.watch_for_flush(own_receive_queue(qp));
    }
}

void Adapter::close_qp(QpHandle qp) {
    work_queues_.close(send_queue(qp));
    work_queues_.close(own_receive_queue(qp));
    qps_[raw(qp)] = {};
}

QueueId Adapter::receive_queue_of(QpHandle qp) const {
    const SrqHandle srq = qps_[raw(qp)].srq;
    return srq == no_srq ? own_receive_queue(qp) : shared_queue(srq);
}

const QpInfo* Adapter::qp_of(const Completion& completion) {
    QpInfo& qp = qps_[raw(completion.qp)];
    if (qp.handle != completion.qp) return nullptr; // a backend's last words
    if (qp.type != QpType::xrc_receive) return &qp;
    const auto srq = xrc_srqs_.find(SrqHandle{raw(completion.source_qp)});
    if (srq == xrc_srqs_.end()) return nullptr;
    qp.srq = srq->first;
    qp.receive_cq = srq->second.cq;
    qp.user_index = srq->second.user_index;
    return &qp;
}

void Adapter::complete(const Completion& completion, std::uint32_t slot, bool signalled) {
    if (const QpInfo* qp = qp_of(completion)) deliver({completion, *qp, slot, signalled, now()});
}

bool Adapter::complete_with_payload(const Completion& completion, std::uint32_t slot, ConstBytes payload) {
    const QpInfo* qp = qp_of(completion);
    const bool is_receive = completion.is_receive();
    if (qp == nullptr ||
        payload.size() > completions_.payload_room(is_receive ? qp->receive_cq : qp->send_cq, *qp, is_receive)) {
        return false;
    }
    deliver({completion, *qp, slot, true, now(), payload});
    return true;
}

void Adapter::deliver(const CompletionRecord& record) {
    const QpInfo& qp = record.qp;
    const bool is_receive = record.completion.is_receive();
    if (const Status status = record.completion.status; status != Status::success) {
        work_queues_.watch_for_flush(own_receive_queue(qp.handle));
        if (on_retries_exhausted && (status == Status::retry_exceeded || status == Status::rnr_retry_exceeded))
            on_retries_exhausted();
    }
    // Software may post again as soon as it sees the completion, so the slot is freed first.
    work_queues_.retire(is_receive ? receive_queue_of(qp.handle) : send_queue(qp.handle), record.signalled);
    completions_.complete(is_receive ? qp.receive_cq : qp.send_cq, record);
    if (auto* observer = RequestObserver::current; observer != nullptr && !is_receive)
        observer->completed(*this, qp.handle);
}

void Adapter::raise(const AsyncEvent& event) {
    if (event.type >= EventType::qp_fatal && event.type <= EventType::qp_access_error) {
        work_queues_.watch_for_flush(own_receive_queue(QpHandle{event.subject}));
    }
    async_ring_.raise(event);
}

bool Adapter::find_receives(QpHandle qp, std::function<void()> done) {
    return work_queues_.find_receives(receive_queue_of(qp), std::move(done));
}

bool Adapter::find_shared_receives(SrqHandle srq, const std::function<void()>& done) {
    return work_queues_.find_receives(shared_queue(srq), done);
}

std::uint64_t Adapter::unfetched_receives(SrqHandle srq) const {
    return work_queues_.unfetched_receives(shared_queue(srq));
}

bool Adapter::recount_receives(SrqHandle srq, const std::function<void()>& done) {
    return work_queues_.recount_receives(shared_queue(srq), done);
}

std::optional<ContextHandle> Adapter::owner_of(const Doorbell& doorbell) const {
    return is_for_cq(doorbell) ? completions_.owner_of(CqHandle{doorbell.handle})
                               : work_queues_.owner_of({doorbell.kind, doorbell.handle});
}

void Adapter::ring(const Doorbell& doorbell) {
    if (is_for_cq(doorbell)) {
        completions_.ring(doorbell);
    } else {
        work_queues_.ring(doorbell);
    }
}

} // namespace rnicsim::adapter
