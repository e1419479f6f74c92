#include <rnicsim/exec/cm/gsi_queues.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/queue_pair.hpp>
#include <rnicsim/roce/wire.hpp>

namespace rnicsim::exec {
namespace {

/// The sizes that Linux's MAD layer gives its queues.
constexpr std::uint32_t most_receives = 512;
constexpr std::uint32_t most_sends = 128;

constexpr std::uint32_t slot_size = roce::grh_bytes + mad::size;

std::uint32_t depth_on(const driver::Device& device, std::uint32_t wanted) {
    const Capabilities& limits = device.capabilities();
    return std::max(std::min({wanted, limits.max_queue_requests, limits.max_cq_entries / 2}), 1U);
}

/// An IPv4 header takes the last 20 of the 40 bytes. Not every interface's completion says which it is.
MadRoute route_in(ConstBytes header) {
    if (header[0] >> 4 == 6) return {load<Gid>(&header[8]), load<Gid>(&header[24])};
    using roce::wire::get;
    return {ipv4_gid(get<std::uint32_t>(&header[32])), ipv4_gid(get<std::uint32_t>(&header[36]))};
}

} // namespace

GsiQueues::GsiQueues(driver::Device& device)
    : receives_(depth_on(device, most_receives)), sends_(depth_on(device, most_sends)),
      memory_(device.machine(), std::size_t{receives_ + sends_} * slot_size), pd_(device),
      region_(pd_, memory_, rights::local_write), cq_(device, receives_ + sends_),
      qp_(pd_, cq_, cq_, {.type = QpType::gsi, .capacity = {sends_, receives_}}) {
    const driver::ConnectionOptions options{.qkey = roce::gsi_qkey};
    qp_.initialize(options);
    std::vector<Sge> sges(receives_);
    std::vector<ReceiveRequest> requests;
    for (std::uint64_t index = 0; index < receives_; ++index) {
        sges[index] = region_.sge(index * slot_size, slot_size);
        requests.push_back({index, {&sges[index], 1}});
    }
    if (const Error error = qp_.post_receive(requests); error != Error::none)
        throw driver::DriverError(error, "QP 1 took no receive requests");
    qp_.connect({}, options);
    for (std::uint64_t index = receives_; index < receives_ + sends_; ++index) free_slots_.push_back(index);
}

Bytes GsiQueues::slot(std::uint64_t index) const { return memory_.bytes().subspan(index * slot_size, slot_size); }

void GsiQueues::post_receive(std::uint64_t index) {
    slot(index)[0] = 0; // lest an IPv4 header be taken for the IPv6 one that was here
    const Sge sge = region_.sge(index * slot_size, slot_size);
    qp_.post_receive({index, {&sge, 1}});
}

bool GsiQueues::send(const AddressVector& address, const MadBytes& bytes) {
    const auto is_it = [&](const driver::AddressHandle& handle) {
        return std::ranges::equal(bytes_of(handle.to(gsi_qp_number, 0).address), bytes_of(address));
    };
    try {
        if (std::ranges::none_of(addresses_, is_it)) addresses_.emplace_back(qp_.device(), address);
    } catch (const driver::DriverError&) {
        return false;
    }
    const std::uint64_t index = free_slots_.back();
    store(slot(index).data(), bytes);
    const Sge sge = region_.sge(index * slot_size, mad::size);
    if (qp_.post_send({.id = index, .sges = {&sge, 1}, .datagram = {address, gsi_qp_number, roce::gsi_qkey}}) !=
        Error::none)
        return false;
    free_slots_.pop_back();
    return true;
}

void GsiQueues::complete_send(const Completion& completion) {
    free_slots_.push_back(completion.id);
    // A failed send stops a datagram QP's send queue.
    if (completion.status != Status::success && completion.status != Status::flushed) qp_.move_to(QpState::rts);
}

std::optional<Mad> GsiQueues::poll() {
    for (Completion completion; cq_.poll({&completion, 1}) != 0;) {
        if (completion.id >= receives_) {
            complete_send(completion);
            continue;
        }
        if (completion.status == Status::flushed) continue;
        const ConstBytes received = slot(completion.id);
        const Mad mad{route_in(received), load<MadBytes>(&received[roce::grh_bytes])};
        post_receive(completion.id);
        if (completion.status == Status::success && completion.length == slot_size) return mad;
    }
    return std::nullopt;
}

void GsiQueues::release_addresses() {
    if (!is_sending()) addresses_.clear();
}

} // namespace rnicsim::exec
