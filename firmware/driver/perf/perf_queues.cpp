#include <rnicsim/driver/perf/perf_queues.hpp>

#include <rnicsim/abi/names.hpp>

#include <algorithm>

namespace rnicsim::driver {
namespace {

std::uint32_t cq_entries(const Device& device, std::uint64_t wanted) {
    return std::clamp<std::uint64_t>(wanted, 1, device.capabilities().max_cq_entries);
}

/// As the mlx5 provider does: private registers while there are any, and then the shared one with the fewest QPs.
std::optional<std::uint32_t> shared_doorbell_of(std::uint32_t qp, const PerfOptions& options) {
    if (options.shared_doorbells == 0 || qp < options.private_doorbells) return std::nullopt;
    return (qp - options.private_doorbells) % options.shared_doorbells;
}

} // namespace

PerfBuffer::PerfBuffer(const PerfOptions& options, Device& device)
    : receive_offset(options.transport == QpType::ud ? 40 : 0),
      area(round_up(std::max<std::uint64_t>(std::ranges::max(options.sizes) + receive_offset, 1), page_size)),
      pd(device), memory(device.machine(), 2 * area), region(pd, memory, rights::local_write | rights::remote) {}

PerfQueues::PerfQueues(const PerfSide& side, PerfBuffer& buffer)
    : side_(side), options_(side.options), buffer_(buffer),
      send_cq_(buffer.pd.device(), cq_entries(buffer.pd.device(), std::uint64_t{options_.send_depth} * options_.qps)),
      receive_cq_(buffer.pd.device(),
                  cq_entries(buffer.pd.device(), std::uint64_t{options_.receive_depth} * options_.qps)),
      posted_(options_.qps), requests_(options_.post_list) {
    const QpCapacity capacity{.send_requests = options_.send_depth,
                              .receive_requests = options_.receive_depth,
                              .inline_bytes = options_.inline_bytes.value_or(0)};
    for (std::uint32_t i = 0; i < options_.qps; ++i) {
        qps_.emplace_back(
            buffer_.pd, send_cq_, receive_cq_,
            QueuePair::Options{.type = options_.transport,
                               .capacity = capacity,
                               .gid_index = options_.gid_index,
                               .shared_doorbell = shared_doorbell_of(side_.thread * options_.qps + i, options_)});
        side_.own.qps.push_back(qps_.back().address());
    }
    side_.own.machine = &side_.machine;
    side_.own.address = buffer_.region.address();
    side_.own.key = buffer_.region.remote_key();
    side_.own.max_reads = static_cast<std::uint8_t>(buffer_.pd.device().capabilities().max_reads);
    if (options_.latency && options_.opcode == Opcode::write)
        side_.machine.watch(buffer_.memory.address() + buffer_.area, buffer_.area);
}

void PerfQueues::connect() {
    const std::uint8_t reads = options_.outstanding_reads != 0 ? options_.outstanding_reads
                                                               : std::min(side_.own.max_reads, side_.peer.max_reads);
    const ConnectionOptions connection{.mtu = options_.mtu,
                                       .timeout = options_.ack_timeout,
                                       .retry_count = options_.retry_count,
                                       .max_reads = reads,
                                       .traffic_class = options_.traffic_class,
                                       .service_level = options_.service_level,
                                       .flow_label = options_.flow_label};
    for (std::uint32_t i = 0; i < options_.qps; ++i) qps_[i].connect(side_.peer.qps[i], connection);
    if (options_.transport == QpType::ud) {
        const std::uint16_t port_mtu = buffer_.pd.device().require(command::QueryPort{}).port.active_mtu;
        const std::uint16_t mtu = options_.mtu != 0 ? options_.mtu : port_mtu;
        if (std::ranges::max(options_.sizes) > mtu) {
            throw DriverError(Error::invalid, "a UD message cannot be longer than the MTU of " + std::to_string(mtu));
        }
        peer_address_.emplace(buffer_.pd.device(), qps_[0].path_to(side_.peer.qps[0], connection));
    }
    if (!options_.events) return;
    send_cq_.arm();
    receive_cq_.arm();
}

void PerfQueues::begin(std::uint32_t size) {
    size_ = size;
    for (std::uint32_t qp = 0; qp < options_.qps; ++qp) {
        posted_[qp].sends = 0;
        while (side_.receives() && posted_[qp].receives < options_.receive_depth) post_receive(qp);
    }
}

void PerfQueues::post_sends(std::uint32_t qp, std::uint32_t count) {
    std::uint64_t& posted = posted_[qp].sends;
    // The ocrdma provider never puts a datagram's data in its descriptor.
    const bool may_inline = options_.transport != QpType::ud || buffer_.pd.device().interface_name() != "ocrdma";
    const bool is_inline = may_inline && !options_.is_read_or_atomic() && size_ != 0 &&
                           size_ <= std::min(qps_[qp].capacity().inline_bytes, options_.inline_bytes.value_or(0));
    const bool reads = options_.opcode == Opcode::read;
    sge_ = buffer_.region.sge(reads ? buffer_.area : 0, size_);
    for (SendRequest& request : std::span(requests_).first(count)) {
        ++posted;
        const bool last = options_.duration == 0ns && posted == options_.iterations;
        const bool signalled = posted % options_.signal_interval == 0 || last;
        request.id = std::uint64_t{qp} << 40 | posted;
        request.opcode = options_.opcode;
        request.flags = (signalled ? send_flags::signalled : 0) | (is_inline ? send_flags::inline_data : 0);
        request.sges = {&sge_, 1};
        request.inline_data = source().first(size_);
        request.remote_address = side_.peer.address + (reads ? 0 : buffer_.area);
        request.remote_key = side_.peer.key;
        request.swap_or_add = 1;
        if (peer_address_) request.datagram = peer_address_->to(side_.peer.qps[qp].qp, ConnectionOptions{}.qkey);
    }
    side_.own.sent += count;
    if (const Error error = qps_[qp].post_send(std::span(requests_).first(count)); error != Error::none) {
        throw DriverError(error, "a send request could not be posted");
    }
}

void PerfQueues::post_receive(std::uint32_t qp) {
    const Sge sge = buffer_.region.sge(buffer_.area, static_cast<std::uint32_t>(buffer_.area));
    if (const Error error = qps_[qp].post_receive({qp, {&sge, 1}}); error != Error::none) {
        throw DriverError(error, "a receive request could not be posted");
    }
    ++posted_[qp].receives;
}

std::span<const Completion> PerfQueues::poll(CompletionQueue& cq, std::size_t most) {
    const auto polled = std::span(completions_).first(cq.poll(std::span(completions_).first(most)));
    for (const Completion& completion : polled) {
        if (completion.status == Status::success) continue;
        throw DriverError(Error::io, "a request completed with " + std::string(name_of(completion.status)));
    }
    return polled;
}

void PerfQueues::wait(CompletionQueue& cq) {
    if (options_.events) {
        do {
            cq.wait_for_notification();
            cq.arm_before_poll();
        } while (poll(cq, 1).empty());
    } else {
        side_.machine.spin_until([&] { return !poll(cq, 1).empty(); });
    }
}

} // namespace rnicsim::driver
