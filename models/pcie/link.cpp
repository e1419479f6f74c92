#include <rnicsim/pcie/link.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::pcie {

Link::Link(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), parameters_(in_range(parameters)) {
    if (parameters.ordered_write_time != 0ns) ordered_writes_.emplace(*this, "ordered_writes");
    dma.in.keeps_order = true;
    dma.out.ordering = Ordering::here;
    dma.in.on_dmi_request = [this](Payload& payload, tlm::tlm_dmi& dmi) {
        const bool granted = dma.out.get_dmi(payload, dmi);
        dmi.set_read_latency(dmi.get_read_latency() + to_sc_time(2 * one_way_));
        dmi.set_write_latency(dmi.get_write_latency() + to_sc_time(one_way_));
        return granted;
    };
    dma.out.on_dmi_invalidated = [this](std::uint64_t first, std::uint64_t last) {
        dma.in.invalidate_dmi(first, last);
    };
}

[[gnu::always_inline]] inline Time Link::transmit(Direction& direction, Time at, std::uint64_t packets,
                                                  std::uint64_t bytes) {
    direction.packets += packets;
    direction.bytes += bytes;
    // Loosely timed transactions come out of time order, and would queue behind others that are in their future.
    if (loosely_timed()) return at + direction.time_for(bytes) + one_way_;
    return direction.wires.occupy(at, direction.time_for(bytes)) + one_way_;
}

[[gnu::noinline]] Time Link::order_write(const Payload& payload, Time at, std::uint64_t packets) {
    const WriteContent content = ordered_as(payload);
    if (content == WriteContent::payload || loosely_timed()) return at;
    const auto ordered = static_cast<Duration::rep>(content == WriteContent::message_end ? 1 : packets);
    // A TLP holds up the next, not itself.
    return ordered_writes_->occupy(at, ordered * parameters_.ordered_write_time) - parameters_.ordered_write_time;
}

Link::Path::Path(Link& link, const std::string& name, Direction& requests, Direction& completions)
    : in((name + "_in").c_str(), [this](Payload& payload, Time at, Timing timing) { request(payload, at, timing); }),
      out((name + "_out").c_str(), [this](Payload& payload, Time at) { respond(payload, at); }), link_(link),
      requests_(requests), completions_(completions) {
    in.fusable = out.fusable = true;
    in.on_debug = [this](Payload& payload) { return out.debug(payload); };
}

void Link::Path::request(Payload& payload, Time at, Timing timing) {
    const Parameters& link = link_.parameters_;
    const std::uint64_t address = payload.get_address();
    const std::uint64_t size = payload.get_data_length();
    const bool write = payload.is_write();
    const std::uint64_t packets = write ? link.write_packets(address, size) : link.read_requests(address, size);
    const std::uint64_t data = write ? Parameters::padded(address, size) : 0;
    at = link_.transmit(requests_, at, packets, packets * link.request_overhead(address) + data);
    if (link_.ordered_writes_ && write && this == &link_.dma) [[unlikely]]
        at = link_.order_write(payload, at, packets);
    out.relay(payload, at, timing);
}

void Link::Path::respond(Payload& payload, Time at) {
    const Parameters& link = link_.parameters_;
    if (payload.is_write()) return in.relay_response(payload, at + link_.one_way_);
    const std::uint64_t address = payload.get_address();
    const std::uint64_t size = payload.is_response_ok() ? payload.get_data_length() : 0;
    const std::uint64_t packets = link.completion_packets(address, size);
    const std::uint64_t bytes = packets * link.completion_overhead() + Parameters::padded(address, size);
    in.relay_response(payload, link_.transmit(completions_, at, packets, bytes));
}

} // namespace rnicsim::pcie
