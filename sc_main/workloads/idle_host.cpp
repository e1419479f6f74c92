#include <rnicsim/workloads/idle_host.hpp>

namespace rnicsim {
namespace {

// Typical of all interfaces; the differences are a few nanoseconds on the link.
constexpr std::uint64_t index_bytes = 4;
constexpr std::uint64_t descriptor_bytes = 64;
constexpr std::uint64_t completion_bytes = 64;

/// Waits until `count` more of `limit` may be out, and takes them. More than there are at all go in pieces.
Time claim(Credits& credits, Time at, std::uint64_t count, std::uint64_t limit) {
    at = std::max(at, credits.down_to(limit - std::min(count, limit)));
    credits.take(count);
    return at;
}

} // namespace

const IdleHost::Interface& IdleHost::interface_called(std::string_view name) {
    // One of a user's own gets the last, which is the quickest.
    static constexpr auto known = std::to_array<Interface>(
        {{.name = "pvrdma", .reads_index = true, .rings_when_empty = true, .rings_when_taken = true},
         {.name = "native"},
         {.name = "ocrdma", .rings_when_taken = true},
         {.name = "mlx5", .pushes = true, .fetches_on_demand = true},
         {.name = "ionic", .pushes = true, .pushes_bare = true}});
    return *std::ranges::find(known.begin(), known.end() - 1, name, &Interface::name);
}

IdleHost::IdleHost(const NodeParameters& node, bool loose)
    : node_(node), interface_(interface_called(node.interface.name)), loose_(loose), link_rate_(node.pcie.tlp_rate()) {}

Time IdleHost::transfer(Server& server, Time at, Duration service) const {
    return server.pass(at, service) - (loose_ ? service : 0ns);
}

Duration IdleHost::read_time(std::uint64_t bytes) const {
    const pcie::LinkParameters& link = node_.pcie;
    const host::Memory::Parameters& memory = node_.host.memory;
    const Duration transfers = on_link(link.request_overhead(memory.base) + link.completion_overhead() + bytes) +
                               memory.bandwidth.time_for(bytes);
    return node_.adapter.dma.latency + 2 * link.latency + node_.host.root_complex.dma_latency + memory.read_latency +
           (loose_ ? 0ns : transfers);
}

Time IdleHost::post(Time at, bool context_misses, bool lacks_operands, bool reads) {
    const bool pushes = lacks_operands ? interface_.pushes_bare : interface_.pushes;
    const host::Cpu::Parameters& cost = node_.host.cpu;
    const adapter::Parameters& adapter = node_.adapter;
    at = cpu_.pass(at, cost.post_call + cost.post_request + cost.mmio_write) - cost.mmio_write;
    at += node_.host.root_complex.mmio_latency + node_.pcie.latency + adapter.doorbells.latency +
          on_link(node_.pcie.completion_overhead() + (pushes ? descriptor_bytes : index_bytes));
    at += std::max(interface_.reads_index ? read_time(index_bytes) : 0ns,
                   context_misses ? read_time(adapter.qp_cache.entry_size) : 0ns);
    const adapter::WorkQueueEngine::Parameters& engine = adapter.work_queues;
    if (!pushes || engine.pushed == "none" || (engine.pushed == "inline" && !reads)) at += read_time(descriptor_bytes);
    const Duration tracking = reads ? engine.read_time : 0ns;
    return read_tracker_.pass(unit_.pass(at, engine.request_time) + engine.latency, tracking) - tracking;
}

Duration IdleHost::empty_poll() const {
    return node_.host.cpu.poll_call + (interface_.rings_when_empty ? node_.host.cpu.mmio_write : 0ns);
}

Time IdleHost::complete(Time at) const {
    const host::Memory::Parameters& memory = node_.host.memory;
    const host::Cpu::Parameters& cost = node_.host.cpu;
    const Pace& engine = node_.adapter.completions.pace;
    at += engine.item_time + engine.latency + node_.adapter.dma.latency + node_.pcie.latency +
          node_.host.root_complex.dma_latency + memory.write_latency;
    // It lands behind the payload.
    return std::max(at, last_write_) + on_link(node_.pcie.request_overhead(memory.base) + completion_bytes) +
           cost.poll_call + cost.poll_completion + (interface_.rings_when_taken ? cost.mmio_write : 0ns);
}

Time IdleHost::find_receive(Time at) {
    return interface_.fetches_on_demand ? read(read(at, index_bytes), descriptor_bytes) : at;
}

Time IdleHost::read(Time at, std::uint64_t bytes) {
    const pcie::LinkParameters& link = node_.pcie;
    const host::Memory::Parameters& memory = node_.host.memory;
    const std::uint64_t requests = link.read_requests(0, bytes);
    if (!loose_) at = claim(tags_, at, requests, link.tags);
    at = transfer(upstream_, at + node_.adapter.dma.latency, on_link(requests * link.request_overhead(memory.base)));
    at = transfer(memory_, at + link.latency + node_.host.root_complex.dma_latency, memory.bandwidth.time_for(bytes));
    at = transfer(downstream_, at + memory.read_latency,
                  on_link(link.completion_packets(0, bytes) * link.completion_overhead() + bytes)) +
         link.latency;
    if (!loose_) tags_.give_back(at, requests);
    return at;
}

Time IdleHost::write(Time at, std::uint64_t bytes) {
    const pcie::LinkParameters& link = node_.pcie;
    const host::Memory::Parameters& memory = node_.host.memory;
    const std::uint64_t packets = link.write_packets(0, bytes);
    if (!loose_) {
        at = claim(headers_, at, packets, link.posted_header_credits);
        at = claim(data_, at, bytes, link.posted_data_credits);
    }
    at = transfer(upstream_, at + node_.adapter.dma.latency,
                  on_link(packets * link.request_overhead(memory.base) + bytes));
    at = transfer(memory_, at + link.latency + node_.host.root_complex.dma_latency, memory.bandwidth.time_for(bytes));
    last_write_ = at + memory.write_latency;
    if (!loose_) {
        headers_.give_back(last_write_ + link.latency, packets);
        data_.give_back(last_write_ + link.latency, bytes);
    }
    return last_write_;
}

Time IdleHost::gather(Time at, std::uint64_t bytes) {
    const BitRate faster{std::max(link_rate_.bits_per_second, node_.adapter.mac.rate.bits_per_second)};
    return std::max(at, read(at, bytes) - node_.adapter.roce.head_start(bytes, faster));
}

Time IdleHost::pass_pipeline(Server& pipeline, Time at, std::size_t frame_bytes) const {
    const adapter::RoceParameters& engine = node_.adapter.roce;
    return pipeline.pass(at, engine.pipeline_time(frame_bytes)) -
           engine.pipeline_overlap(frame_bytes, node_.adapter.mac.rate);
}

Time IdleHost::transmit(Time at, std::size_t frame_bytes) {
    return pass_pipeline(transmitter_, at, frame_bytes) + node_.adapter.roce.transmit_latency;
}

Time IdleHost::receive(Time at, std::size_t frame_bytes) {
    return pass_pipeline(receiver_, at, frame_bytes) + node_.adapter.roce.receive_latency;
}

} // namespace rnicsim
