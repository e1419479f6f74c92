#include <rnicsim/workloads/host_ends.hpp>
#include <rnicsim/workloads/test_pattern.hpp>

namespace rnicsim {

void require_posted(Error error) {
    if (error != Error::none) throw driver::DriverError(error, "a request could not be posted");
}

HostEnds::HostEnds(TrafficRun& run, std::uint32_t host, driver::Device& device, std::uint64_t cq_entries)
    : run_(run), host_(host), pd_(device), source_(pd_, run.system.scenario().traffic.message_size + page_size),
      cq_(device, static_cast<std::uint32_t>(cq_entries)) {
    if (SimulationContext::outermost().settings.payload) fill_with_pattern(source_.memory.bytes(), host);
}

End& HostEnds::operator[](std::uint32_t connection) {
    if (End* known = find(connection)) return *known;
    const Connection& planned = run_.plan[connection];
    End end{planned, planned.first_flow.source == host_, planned.first_flow.requester() == host_};
    if (!end.is_requester) end.receives_to_post = planned.completions_at(host_);
    return ends_.emplace(connection, std::move(end)).first->second;
}

End* HostEnds::find(std::uint32_t connection) {
    const auto found = ends_.find(connection);
    return found != ends_.end() ? &found->second : nullptr;
}

void HostEnds::make_offer(End& end) {
    const Flow& flow = end.connection.first_flow;
    const driver::MemoryRegion& region = buffer_of(end).region;
    run_.offer.tell({end.number(), end.is_source ? flow.destination : flow.source, end.qp->address(), region.address(),
                     region.remote_key(), static_cast<std::uint8_t>(pd_.device().capabilities().max_reads)});
    if (!end.is_source) run_.deliveries.bind(end.number(), end.qp->number());
}

void HostEnds::connect(End& end, std::uint32_t flow_label) {
    end.peer = run_.offers.extract({end.number(), host_}).mapped();
    end.qp->connect(end.peer.qp,
                    {.mtu = end.connection.mtu,
                     .timeout = run_.plan.ack_timeout(),
                     .retry_count = static_cast<std::uint8_t>(run_.system.scenario().traffic.retry_count),
                     .min_rnr_timer = 1,
                     .max_reads = std::min<std::uint8_t>(end.peer.max_reads, pd_.device().capabilities().max_reads),
                     .traffic_class = static_cast<std::uint8_t>(end.connection.first_flow.priority << 5),
                     .flow_label = flow_label});
    for (std::uint32_t i = 0; i < run_.plan.queue_depth(end.number(), host_); ++i) post_receive(end);
    end.connected = true;
}

void HostEnds::post_receive(End& end) {
    if (end.receives_to_post == 0) return;
    --end.receives_to_post;
    const Sge sge = end.buffer->region.sge(0, end.connection.longest_message);
    require_posted(end.qp->post_receive({.id = end.number(), .sges = {&sge, 1}}));
}

DedicatedEnds::DedicatedEnds(TrafficRun& run, std::uint32_t host, driver::Device& device)
    : HostEnds(run, host, device, run.plan.cq_entries(host)) {
    for (const std::uint32_t number : run.plan.connections_of(host)) {
        End& end = (*this)[number];
        if (!end.is_source) end.buffer = std::make_shared<MessageBuffer>(pd_, end.connection.longest_message);
        const std::uint32_t depth = run.plan.queue_depth(number, host);
        const QpCapacity capacity{end.is_requester ? depth : 1, end.is_requester ? 1 : depth};
        end.qp = std::make_unique<driver::QueuePair>(pd_, cq_, cq_, driver::QueuePair::Options{.capacity = capacity});
        make_offer(end);
    }
}

Duration DedicatedEnds::prepare() {
    for (auto& [number, end] : ends_) connect(end, 0);
    return 0ns;
}

} // namespace rnicsim
