/// Setting a test's end up, and its verbs.
#include <rnicsim/driver/perf/perf_end.hpp>

#include <rnicsim/abi/names.hpp>

#include <algorithm>

namespace rnicsim::driver {
namespace {

/// Differs between sizes, so that what one left behind cannot pass for the next.
std::uint8_t pattern_byte(std::size_t index, std::uint32_t size) {
    return static_cast<std::uint8_t>((index + size) * 0x9e3779b1 >> 13) | 1;
}

std::uint32_t cq_entries(const Device& device, std::uint64_t wanted) {
    return std::clamp<std::uint64_t>(wanted, 1, device.capabilities().max_cq_entries);
}

} // namespace

PerfEnd::PerfEnd(PerfTest& test, PerfTest::End end, Device& device)
    : test_(test), options_(test.options_), own_(test.notices_.at(raw(end))), peer_(test.notices_.at(1 - raw(end))),
      is_client_(end == PerfTest::End::client), machine_(device.machine()),
      area_(round_up(std::max<std::uint64_t>(std::ranges::max(options_.sizes) + receive_offset(), 1), page_size)),
      pd_(device), buffer_(machine_, 2 * area_), region_(pd_, buffer_, rights::local_write | rights::remote),
      send_cq_(device, cq_entries(device, std::uint64_t{options_.send_depth} * options_.qps)),
      receive_cq_(device, cq_entries(device, std::uint64_t{options_.receive_depth} * options_.qps)),
      flows_(options_.qps), requests_(options_.post_list) {
    const QpCapacity capacity{.send_requests = options_.send_depth,
                              .receive_requests = options_.receive_depth,
                              .inline_bytes = options_.inline_bytes.value_or(0)};
    for (std::uint32_t i = 0; i < options_.qps; ++i) {
        qps_.emplace_back(pd_, send_cq_, receive_cq_,
                          QueuePair::Options{.type = options_.transport, .capacity = capacity});
        own_.qps.push_back(qps_.back().address());
    }
    own_.machine = &machine_;
    own_.address = region_.address();
    own_.key = region_.remote_key();
    own_.max_reads = static_cast<std::uint8_t>(device.capabilities().max_reads);
    if (options_.latency && options_.opcode == Opcode::write) machine_.watch(buffer_.address() + area_, area_);
    meet();
    connect();
}

void PerfEnd::connect() {
    const std::uint8_t reads =
        options_.outstanding_reads != 0 ? options_.outstanding_reads : std::min(own_.max_reads, peer_.max_reads);
    for (std::uint32_t i = 0; i < options_.qps; ++i) {
        qps_[i].connect(peer_.qps[i], {.mtu = options_.mtu, .timeout = options_.ack_timeout, .max_reads = reads});
    }
    if (options_.transport == QpType::ud) {
        const std::uint16_t port_mtu = pd_.device().require(command::QueryPort{}).port.active_mtu;
        const std::uint16_t mtu = options_.mtu != 0 ? options_.mtu : port_mtu;
        if (std::ranges::max(options_.sizes) > mtu) {
            throw DriverError(Error::invalid, "a UD message cannot be longer than the MTU of " + std::to_string(mtu));
        }
        peer_address_.emplace(pd_.device(), qps_[0].path_to(peer_.qps[0]));
    }
    if (!options_.events) return;
    send_cq_.arm();
    receive_cq_.arm();
}

void PerfEnd::meet() {
    // Long enough for descriptors that were just posted to be fetched, as a message over TCP would be.
    constexpr Duration side_channel_delay = 30us;
    machine_.synchronize();
    ++own_.meetings;
    own_.met_at = machine_.now();
    if (peer_.machine != nullptr) peer_.machine->wake();
    machine_.spin_until([this] { return peer_.meetings >= own_.meetings; });
    machine_.sleep_until(std::max(machine_.now(), peer_.meetings == own_.meetings ? peer_.met_at : Time{}) +
                         side_channel_delay);
}

Time PerfEnd::read_clock() {
    machine_.charge(Work::read_clock, 0);
    return machine_.now();
}

PerfResult PerfEnd::measure(std::uint32_t size) {
    size_ = size;
    received_ = 0;
    own_.finished = false;
    if (options_.verify) {
        for (std::size_t i = 0; i < size; ++i) source()[i] = pattern_byte(i, size);
    }
    std::fill_n(sink().begin(), options_.verify || options_.latency ? size + receive_offset() : 0, 0);
    for (std::uint32_t qp = 0; qp < options_.qps; ++qp) {
        flows_[qp].posted = flows_[qp].completed = flows_[qp].received = 0;
        flows_[qp].posting = true;
        const bool receives = options_.opcode == Opcode::send && peer_sends();
        while (receives && flows_[qp].receives_posted < options_.receive_depth) post_receive(qp);
    }

    const std::uint64_t bytes_before = landed().bytes;
    meet();
    own_.sent = 0; // not earlier: the peer reads the last size's figures until it comes to this meeting
    own_.first_received = never;
    own_.last_received = {};
    if (is_client_ && test_.on_start) test_.on_start();
    PerfResult result{.bytes = size};
    if (options_.latency) {
        measure_latency(result);
    } else {
        measure_bandwidth();
    }
    machine_.synchronize();
    own_.finished = true;
    meet();
    await_data(bytes_before);
    if (options_.verify) check_data();
    meet();
    if (is_client_ && test_.on_end) test_.on_end(size);
    result.iterations = own_.sent / options_.qps;
    result.messages_per_second = rate_between(own_, peer_) + rate_between(peer_, own_);
    return result;
}

PerfTest::Landed PerfEnd::landed() const {
    return test_.landed ? test_.landed(is_client_ ? PerfTest::End::client : PerfTest::End::server) : PerfTest::Landed{};
}

void PerfEnd::await_data(std::uint64_t bytes_before) {
    const auto sent = static_cast<double>(peer_.sent);
    own_.received = options_.opcode == Opcode::send ? std::min(static_cast<double>(received_), sent) : sent;
    if (fetches() || peer_.sent == 0) return;
    if (options_.opcode == Opcode::write && size_ != 0 && test_.landed) {
        const Time finished = machine_.now();
        const auto messages = [&] { return static_cast<double>(landed().bytes - bytes_before) / size_; };
        for (Duration step = 30us;
             messages() < sent && machine_.now() < std::max(finished, landed().at) + options_.longest_delay;
             step *= 2) {
            machine_.sleep_until(machine_.now() + step);
        }
        if (options_.transport != QpType::rc) own_.received = std::min(messages(), sent);
    }
    own_.last_received = std::max(own_.last_received, landed().at);
}

double PerfEnd::rate_between(const PerfTest::Notice& sender, const PerfTest::Notice& receiver) const {
    if (options_.latency || sender.sent == 0) return 0;
    double receiving = to_seconds(receiver.last_received - sender.started);
    // An unreliable sender does not wait for the path's latency, so only the receiver's pace can hold its figure down.
    const double bytes = receiver.received * size_;
    const double first_packet = std::min<std::uint32_t>(size_, 4096);
    if (receiver.first_received != never && bytes > first_packet) {
        const double from_first = to_seconds(receiver.last_received - receiver.first_received);
        receiving = std::min(receiving, from_first * bytes / (bytes - first_packet));
    }
    return receiver.received / std::max(to_seconds(sender.completed - sender.started), receiving);
}

void PerfEnd::check_data() const {
    bool intact = true;
    if (options_.opcode == Opcode::fetch_add) {
        intact = load<std::uint64_t>(sink().data()) == peer_.sent;
    } else if (options_.opcode == Opcode::read ? sends() : peer_sends()) {
        // The last byte of a write_lat message is its number.
        const std::size_t length = options_.latency && options_.opcode == Opcode::write ? size_ - 1 : size_;
        const Bytes data = sink().subspan(receive_offset());
        for (std::size_t i = 0; i < length; ++i) intact &= data[i] == pattern_byte(i, size_);
    }
    if (!intact) throw DriverError(Error::io, "messages of " + std::to_string(size_) + " bytes did not arrive intact");
}

void PerfEnd::post_sends(std::uint32_t qp, std::uint32_t count) {
    Flow& flow = flows_[qp];
    // The ocrdma provider never puts a datagram's data in its descriptor.
    const bool may_inline = options_.transport != QpType::ud || pd_.device().interface_name() != "ocrdma";
    const bool is_inline = may_inline && !fetches() && size_ != 0 &&
                           size_ <= std::min(qps_[qp].capacity().inline_bytes, options_.inline_bytes.value_or(0));
    const bool reads = options_.opcode == Opcode::read;
    sge_ = region_.sge(reads ? area_ : 0, size_);
    for (SendRequest& request : std::span(requests_).first(count)) {
        ++flow.posted;
        const bool last = options_.duration == 0ns && flow.posted == options_.iterations;
        const bool signalled = flow.posted % options_.signal_interval == 0 || last;
        request.id = std::uint64_t{qp} << 40 | flow.posted;
        request.opcode = options_.opcode;
        request.flags = (signalled ? send_flags::signalled : 0) | (is_inline ? send_flags::inline_data : 0);
        request.sges = {&sge_, 1};
        request.inline_data = source().first(size_);
        request.remote_address = peer_.address + (reads ? 0 : area_);
        request.remote_key = peer_.key;
        request.swap_or_add = 1;
        if (peer_address_) request.datagram = peer_address_->to(peer_.qps[qp].qp, ConnectionOptions{}.qkey);
    }
    own_.sent += count;
    if (const Error error = qps_[qp].post_send(std::span(requests_).first(count)); error != Error::none) {
        throw DriverError(error, "a send request could not be posted");
    }
}

void PerfEnd::post_receive(std::uint32_t qp) {
    const Sge sge = region_.sge(area_, static_cast<std::uint32_t>(area_));
    if (const Error error = qps_[qp].post_receive({qp, {&sge, 1}}); error != Error::none) {
        throw DriverError(error, "a receive request could not be posted");
    }
    ++flows_[qp].receives_posted;
}

std::span<const Completion> PerfEnd::poll(CompletionQueue& cq, std::size_t most) {
    const auto polled = std::span(completions_).first(cq.poll(std::span(completions_).first(most)));
    for (const Completion& completion : polled) {
        if (completion.status == Status::success) continue;
        throw DriverError(Error::io, "a request completed with " + std::string(name_of(completion.status)));
    }
    return polled;
}

void PerfEnd::wait_for_event(CompletionQueue& cq) {
    cq.wait_for_notification();
    cq.arm_before_poll();
}

Completion PerfEnd::wait(CompletionQueue& cq) {
    if (options_.events) {
        do {
            wait_for_event(cq);
        } while (poll(cq, 1).empty());
    } else {
        machine_.spin_until([&] { return !poll(cq, 1).empty(); });
    }
    return completions_[0];
}

} // namespace rnicsim::driver
