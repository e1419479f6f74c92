#include <rnicsim/driver/perf/perf_queues.hpp>

#include <rnicsim/abi/names.hpp>

#include <algorithm>

namespace rnicsim::driver {
namespace {

std::uint32_t cq_entries(const Device& device, std::uint64_t wanted) {
    return std::clamp<std::uint64_t>(wanted, 1, device.capabilities().max_cq_entries);
}

} // namespace

PerfQueues::PerfQueues(const PerfSide& side, Device& device)
    : side_(side), options_(side.options),
      area_(round_up(std::max<std::uint64_t>(std::ranges::max(options_.sizes) + receive_offset(), 1), page_size)),
      pd_(device), buffer_(side_.machine, 2 * area_), region_(pd_, buffer_, rights::local_write | rights::remote),
      send_cq_(device, cq_entries(device, std::uint64_t{options_.send_depth} * options_.qps)),
      receive_cq_(device, cq_entries(device, std::uint64_t{options_.receive_depth} * options_.qps)),
      posted_(options_.qps), requests_(options_.post_list) {
    const QpCapacity capacity{.send_requests = options_.send_depth,
                              .receive_requests = options_.receive_depth,
                              .inline_bytes = options_.inline_bytes.value_or(0)};
    for (std::uint32_t i = 0; i < options_.qps; ++i) {
        qps_.emplace_back(pd_, send_cq_, receive_cq_,
                          QueuePair::Options{.type = options_.transport, .capacity = capacity});
        side_.own.qps.push_back(qps_.back().address());
    }
    side_.own.machine = &side_.machine;
    side_.own.address = region_.address();
    side_.own.key = region_.remote_key();
    side_.own.max_reads = static_cast<std::uint8_t>(device.capabilities().max_reads);
    if (options_.latency && options_.opcode == Opcode::write) side_.machine.watch(buffer_.address() + area_, area_);
    side_.barrier();
    connect();
}

void PerfQueues::connect() {
    const std::uint8_t reads = options_.outstanding_reads != 0 ? options_.outstanding_reads
                                                               : std::min(side_.own.max_reads, side_.peer.max_reads);
    for (std::uint32_t i = 0; i < options_.qps; ++i) {
        qps_[i].connect(side_.peer.qps[i], {.mtu = options_.mtu, .timeout = options_.ack_timeout, .max_reads = reads});
    }
    if (options_.transport == QpType::ud) {
        const std::uint16_t port_mtu = pd_.device().require(command::QueryPort{}).port.active_mtu;
        const std::uint16_t mtu = options_.mtu != 0 ? options_.mtu : port_mtu;
        if (std::ranges::max(options_.sizes) > mtu) {
            throw DriverError(Error::invalid, "a UD message cannot be longer than the MTU of " + std::to_string(mtu));
        }
        peer_address_.emplace(pd_.device(), qps_[0].path_to(side_.peer.qps[0]));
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
    const bool may_inline = options_.transport != QpType::ud || pd_.device().interface_name() != "ocrdma";
    const bool is_inline = may_inline && !options_.is_read_or_atomic() && size_ != 0 &&
                           size_ <= std::min(qps_[qp].capacity().inline_bytes, options_.inline_bytes.value_or(0));
    const bool reads = options_.opcode == Opcode::read;
    sge_ = region_.sge(reads ? area_ : 0, size_);
    for (SendRequest& request : std::span(requests_).first(count)) {
        ++posted;
        const bool last = options_.duration == 0ns && posted == options_.iterations;
        const bool signalled = posted % options_.signal_interval == 0 || last;
        request.id = std::uint64_t{qp} << 40 | posted;
        request.opcode = options_.opcode;
        request.flags = (signalled ? send_flags::signalled : 0) | (is_inline ? send_flags::inline_data : 0);
        request.sges = {&sge_, 1};
        request.inline_data = source().first(size_);
        request.remote_address = side_.peer.address + (reads ? 0 : area_);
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
    const Sge sge = region_.sge(area_, static_cast<std::uint32_t>(area_));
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
