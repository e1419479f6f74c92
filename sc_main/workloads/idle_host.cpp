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
        {{.name = "pvrdma", .reads_index = true, .rings_when_empty = true, .rings_when_taken = true, .index_writes = 2},
         {.name = "native"},
         {.name = "ocrdma", .rings_when_taken = true},
         {.name = "mlx5", .pushes = true, .fetches_on_demand = true},
         {.name = "ionic", .pushes = true, .pushes_bare = true}});
    return *std::ranges::find(known.begin(), known.end() - 1, name, &Interface::name);
}

IdleHost::IdleHost(const NodeParameters& node, bool loose, host::DmaCache* cache)
    : node_(node), interface_(interface_called(node.interface.name)), loose_(loose), link_rate_(node.pcie.tlp_rate()),
      one_way_(node.pcie.one_way()), cache_(cache) {}

Time IdleHost::transfer(Server& server, Time at, Duration service) const {
    return server.pass(at, service) - (loose_ ? service : 0ns);
}

Duration IdleHost::bus_delay(std::uint64_t bytes) const {
    return loose_ ? 0ns : node_.adapter.dma.request_time + node_.adapter.dma.bus_time(bytes);
}

Duration IdleHost::read_time(std::uint64_t bytes) const {
    const pcie::LinkParameters& link = node_.pcie;
    const host::Memory::Parameters& memory = node_.host.memory;
    const Duration transfers = on_link(link.request_overhead(memory.base) + link.completion_overhead() + bytes) +
                               memory.bandwidth.time_for(bytes);
    return node_.adapter.dma.latency + 2 * one_way_ + node_.host.root_complex.dma_latency + memory.read_latency +
           (loose_ ? 0ns : transfers) + bus_delay(bytes);
}

Time IdleHost::post(Time at, bool context_misses, bool lacks_operands, bool reads) {
    const bool pushes = lacks_operands ? interface_.pushes_bare : interface_.pushes;
    const host::Cpu::Parameters& cost = node_.host.cpu;
    const adapter::Parameters& adapter = node_.adapter;
    at = cpu_.pass(at, cost.post_call + cost.post_request + cost.mmio_write) - cost.mmio_write;
    at += node_.host.root_complex.mmio_latency + one_way_ + adapter.doorbells.latency +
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
    at += engine.item_time + engine.latency;
    // Not every message has a completion, so this one waits for its turns and takes none from the others.
    if (has_bus())
        at = Server(outbound_).pass(at, bus_delay(completion_bytes) + interface_.index_writes * bus_delay(index_bytes));
    at += node_.adapter.dma.latency + one_way_ + node_.host.root_complex.dma_latency + memory.write_latency;
    // It lands behind the payload.
    const Duration turn = loose_ ? 0ns : node_.pcie.ordered_write_time;
    return std::max(at, last_write_ + turn) + interface_.index_writes * turn +
           on_link(node_.pcie.request_overhead(memory.base) + completion_bytes) + cost.poll_call +
           cost.poll_completion + (interface_.rings_when_taken ? cost.mmio_write : 0ns);
}

Time IdleHost::find_receive(Time at) {
    return interface_.fetches_on_demand ? read(read(at, index_bytes), descriptor_bytes) : at;
}

Time IdleHost::access_memory(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address, bool writes) {
    const host::Memory::Parameters& memory = node_.host.memory;
    at += one_way_ + node_.host.root_complex.dma_latency;
    const std::uint64_t missed = cache_ != nullptr && address ? cache_->touch(*address, bytes) : bytes;
    Time done = at;
    if (missed != 0) {
        done = transfer(memory_, at, memory.bandwidth.time_for(missed)) +
               (writes ? memory.write_latency : memory.read_latency);
    }
    if (cache_ == nullptr) return done;
    if (missed != bytes) {
        done = std::max(done, cache_port_.pass(at, memory.cache.bandwidth.time_for(bytes - missed)) +
                                  (writes ? memory.cache.write_latency : memory.cache.read_latency));
    }
    return last_cached_ = std::max(last_cached_, done);
}

Time IdleHost::read(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address) {
    const std::uint64_t longest = !loose_ && node_.pcie.has_read_credits() ? node_.pcie.longest_read(0) : bytes;
    for (; bytes > longest; bytes -= longest) {
        read_piece(at, longest, address);
        if (address) *address += longest;
    }
    return read_piece(at, bytes, address);
}

Time IdleHost::read_piece(Time at, std::uint64_t bytes, std::optional<std::uint64_t> address) {
    const pcie::LinkParameters& link = node_.pcie;
    const adapter::DmaEngine::Parameters& engine = node_.adapter.dma;
    const std::uint64_t requests = link.read_requests(0, bytes);
    const std::uint64_t completions = link.most_completions(0, bytes);
    const bool has_credits = !loose_ && link.has_read_credits();
    if (!loose_) at = claim(tags_, at, requests, link.tags);
    if (has_credits) {
        at = claim(read_requests_, at, requests, link.non_posted_header_credits.value_or(UINT32_MAX));
        at = claim(completion_headers_, at, completions, link.completion_header_credits.value_or(UINT32_MAX));
        at = claim(completion_data_, at, bytes, link.completion_data_credits.value_or(UINT32_MAX));
    }
    if (has_bus()) at = outbound_.pass(at, engine.request_time);
    at = transfer(upstream_, at + engine.latency, on_link(requests * link.request_overhead(node_.host.memory.base)));
    const Time served = access_memory(at, bytes, address, false);
    at =
        transfer(downstream_, served, on_link(link.completion_packets(0, bytes) * link.completion_overhead() + bytes)) +
        one_way_;
    if (has_bus()) at = inbound_.pass(at, engine.bus_time(bytes));
    if (!loose_) tags_.give_back(at, requests);
    if (has_credits) {
        read_requests_.give_back(served + one_way_, requests);
        completion_headers_.give_back(at, completions);
        completion_data_.give_back(at, bytes);
    }
    return at;
}

Time IdleHost::write(Time at, std::uint64_t bytes, std::uint64_t address, bool ends_message) {
    const pcie::LinkParameters& link = node_.pcie;
    const std::uint64_t packets = link.write_packets(0, bytes);
    if (!loose_) {
        at = claim(headers_, at, packets, link.posted_header_credits);
        at = claim(data_, at, bytes, link.posted_data_credits);
    }
    if (has_bus()) at = outbound_.pass(at, bus_delay(bytes));
    at = transfer(upstream_, at + node_.adapter.dma.latency,
                  on_link(packets * link.request_overhead(node_.host.memory.base) + bytes));
    const auto ordered = static_cast<Duration::rep>(!link.relaxed_ordering ? packets : ends_message ? 1 : 0);
    if (!loose_ && ordered != 0 && link.ordered_write_time != 0ns)
        at = ordered_writes_.pass(at, ordered * link.ordered_write_time) - link.ordered_write_time;
    last_write_ = access_memory(at, bytes, address, true);
    if (!loose_) {
        headers_.give_back(last_write_ + one_way_, packets);
        data_.give_back(last_write_ + one_way_, bytes);
    }
    return last_write_;
}

Time IdleHost::gather(Time at, std::uint64_t bytes, std::uint64_t address) {
    const BitRate faster{std::max(link_rate_.bits_per_second, node_.adapter.mac.rate.bits_per_second)};
    return std::max(at, read(at, bytes, address) - node_.adapter.roce.head_start(bytes, faster));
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
