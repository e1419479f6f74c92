#include <rnicsim/abi/names.hpp>
#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/workloads/demonstration.hpp>
#include <rnicsim/workloads/test_pattern.hpp>

namespace rnicsim {

struct Demonstration::Side {
    static constexpr std::uint32_t messages = 32;
    static constexpr std::uint32_t large = 64 * KiB;
    static constexpr std::uint32_t small = 64;

    Side(driver::Device& device, bool is_requester)
        : requester(is_requester), machine(device.machine()), pd(device), buffer(machine, messages * large),
          region(pd, buffer), cq(device, 2 * messages), qp(pd, cq, cq, {.capacity = {messages, messages}}) {}

    void post(Opcode opcode, const Side& peer, std::uint64_t offset, std::uint32_t size) {
        const Sge sge = region.sge(offset, size);
        require(qp.post_send({.opcode = opcode,
                              .sges = {&sge, 1},
                              .remote_address = peer.region.address() + offset,
                              .remote_key = peer.region.remote_key()}));
    }

    void post_receive(std::uint64_t offset, std::uint32_t size) {
        const Sge sge = region.sge(offset, size);
        require(qp.post_receive({.sges = {&sge, 1}}));
    }

    void complete() {
        const Status status = cq.wait().value_or(Completion{.status = Status::general_error}).status;
        if (status != Status::success)
            throw std::runtime_error(fmt::format("a request failed with {}", name_of(status)));
    }

    static void require(Error error) {
        if (error != Error::none) throw driver::DriverError(error, "a request could not be posted");
    }

    const bool requester;
    driver::Machine& machine;
    driver::ProtectionDomain pd;
    driver::HostBuffer buffer;
    driver::MemoryRegion region;
    driver::CompletionQueue cq;
    driver::QueuePair qp;
    std::uint64_t transfers = 0;
};

Demonstration::Demonstration(System& system) : system_(system) {
    if (system.size() < 2) throw InputError("the demonstration needs 2 hosts");
    const Scenario& scenario = system.scenario();
    const TrafficParameters& traffic = scenario.traffic;
    connection_.mtu = scenario.traffic_mtu(0, 1);
    connection_.traffic_class = traffic.priority << 5;
    const Duration round_trip =
        round_trip_of(scenario, {.hosts = {0, 1}, .packet_bytes = connection_.mtu, .reads = true}).worst;
    connection_.timeout =
        traffic.ack_timeout.value_or(ack_timeout_for(round_trip, TrafficParameters::least_automatic_timeout));
    connection_.retry_count = traffic.retry_count;
    for (const std::size_t host : {0, 1}) {
        system.spawn_driver(host, [this, host](driver::Device& device) { play(device, host); });
    }
}

void Demonstration::play(driver::Device& device, std::size_t host) {
    Side side(device, host == 0);
    sides_[host] = &side;
    connection_.max_reads = std::min<std::uint32_t>(connection_.max_reads, device.capabilities().max_reads);
    barrier_.meet(side.machine);
    side.qp.connect(sides_[1 - host]->qp.address(), connection_);
    // A round time is easy to find in the waves.
    side.machine.sleep_until(std::chrono::ceil<std::chrono::milliseconds>(barrier_.meet(side.machine)));
    if (side.requester) write_with_interrupt(side);
    measure(side, Opcode::write, "write");
    measure(side, Opcode::send, "send");
    measure(side, Opcode::read, "read");
    barrier_.meet(side.machine);
}

void Demonstration::write_with_interrupt(Side& side) {
    side.cq.arm();
    side.post(Opcode::write, *sides_[1], 0, 16 * KiB);
    if (!side.cq.wait_for_notification()) throw std::runtime_error("the completion interrupt did not come");
    side.complete();
    side.machine.sleep_until(side.machine.now() + 10us);
}

void Demonstration::measure(Side& side, Opcode opcode, std::string_view name) {
    const Duration one_by_one = transfer(side, opcode, Side::small, Side::messages, 1);
    const Duration streamed = transfer(side, opcode, Side::large, Side::messages, Side::messages);
    if (!side.requester) return;
    results_.rows.push_back({std::string(name), to_microseconds(one_by_one) / Side::messages,
                             Side::messages * Side::large * 8 / to_nanoseconds(streamed),
                             std::uint64_t{Side::messages} * (Side::small + Side::large)});
}

/// Both hosts call this. It returns after the bytes have been verified, with the time that the requester took.
Duration Demonstration::transfer(Side& side, Opcode opcode, std::uint32_t size, std::uint32_t count,
                                 std::uint32_t depth) {
    const bool is_source = side.requester != (opcode == Opcode::read);
    const bool takes_sends = opcode == Opcode::send && !side.requester;
    const Bytes bytes = side.buffer.bytes().first(size * count);
    ++side.transfers;
    if (is_source) fill_with_pattern(bytes, side.transfers);
    for (std::uint32_t i = 0; takes_sends && i < count; ++i) side.post_receive(i * size, size);

    const Time start = barrier_.meet(side.machine);
    for (std::uint32_t done = 0, posted = 0; (side.requester || takes_sends) && done < count; ++done) {
        for (; side.requester && posted < std::min(count, done + depth); ++posted) {
            side.post(opcode, *sides_[1], posted * size, size);
        }
        side.complete();
    }
    const Time completed = side.machine.now();

    // An ACK does not say that the bytes have reached memory.
    const adapter::Backend& sink = system_.node(opcode == Opcode::read ? 0 : 1).adapter.backend();
    side.machine.sleep_until(barrier_.meet(side.machine) + 20us);
    while (sink.writes().unfinished_bytes != 0) side.machine.sleep_until(side.machine.now() + 20us);
    if (sink.writes().last_end > side.machine.now()) side.machine.sleep_until(sink.writes().last_end);
    const Duration taken = std::max(completed, sink.writes().last_end) - start;
    if (!is_source && !holds_pattern(bytes, side.transfers)) {
        throw std::runtime_error(fmt::format("the bytes of a {} arrived wrong", name_of(opcode)));
    }
    barrier_.meet(side.machine);
    return taken;
}

} // namespace rnicsim
