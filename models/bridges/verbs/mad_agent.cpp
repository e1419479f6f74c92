#include <rnicsim/verbs/mad_agent.hpp>

#include <fmt/core.h>

#include <thread>

namespace rnicsim::verbs {
namespace {

int open_mad_port(const RealPort& port) {
    errno = 0;
    const int id = umad_open_port(port.device().c_str(), port.number());
    if (id >= 0) return id;
    if (errno == EACCES || errno == EPERM)
        throw std::runtime_error("this user may not open /dev/infiniband/umad*; run as root, or grant that right");
    throw std::runtime_error("the port has no /dev/infiniband/umad*; load it with: modprobe ib_umad");
}

} // namespace

MadAgent::MadAgent(const RealPort& port, std::uint8_t management_class, std::uint8_t version, Hears hears)
    : port_id_(open_mad_port(port)), buffer_(sizeof(ib_user_mad) + mad_bytes) {
    umad_reg_attr wanted{.mgmt_class = management_class,
                         .mgmt_class_version = version,
                         .method_mask = {hears == Hears::all_sends ? 1ULL << UMAD_METHOD_SEND : 0}};
    const int error = umad_register2(port_id_, &wanted, &agent_id_);
    if (error == 0) return;
    umad_close_port(port_id_);
    if (hears == Hears::answers || error != EINVAL)
        throw std::runtime_error(fmt::format("the kernel refuses an agent: {}", std::strerror(error)));
    throw std::runtime_error("their class has an owner, which is this machine's ib_cm or another simulator; unload the "
                             "first with: modprobe -r rdma_ucm rdma_cm ib_cm");
}

int MadAgent::send(const Mad& mad, int timeout_ms, int retries) {
    std::ranges::fill(buffer_, 0);
    ib_mad_addr_t& address = *umad_get_mad_addr(buffer_.data()) = mad.address;
    address.qpn = big_endian(raw(gsi_qp_number));
    address.qkey = big_endian(std::uint32_t{UMAD_QKEY});
    store(static_cast<std::uint8_t*>(umad_get_mad(buffer_.data())), mad.bytes);
    // The kernel takes a datagram for a duplicate while an earlier one of its transaction has yet to leave.
    for (int tries = 0;; ++tries) {
        if (umad_send(port_id_, static_cast<int>(agent_id_), buffer_.data(), mad_bytes, timeout_ms, retries) == 0)
            return 0;
        if (errno != EINVAL || tries == 20) return errno;
        std::this_thread::sleep_for(1ms);
    }
}

std::optional<Mad> MadAgent::receive(int timeout_ms) {
    int length = mad_bytes;
    std::ranges::fill(buffer_, 0);
    if (const int result = umad_recv(port_id_, buffer_.data(), &length, timeout_ms); result < 0) {
        errno = -result;
        return std::nullopt;
    }
    errno = umad_status(buffer_.data());
    if (errno != 0) return std::nullopt;
    return Mad{*umad_get_mad_addr(buffer_.data()),
               load<decltype(Mad::bytes)>(static_cast<std::uint8_t*>(umad_get_mad(buffer_.data())))};
}

} // namespace rnicsim::verbs
