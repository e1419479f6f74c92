#include "mock_port.hpp"

#include <rnicsim/abi/addresses.hpp>

#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>
#include <rdma/ib_user_verbs.h>

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

namespace rnicsim::bench {
namespace {

decltype(verbs_context::query_port) real_query_port = nullptr;

int query_infiniband_port(ibv_context* context, std::uint8_t number, ibv_port_attr* port, std::size_t size) {
    const int error = real_query_port(context, number, port, size);
    port->link_layer = IBV_LINK_LAYER_INFINIBAND;
    port->lid = MockPort::own_lid;
    port->sm_lid = MockPort::manager_lid;
    return error;
}

void pass_to(int agent, const verbs::Mad& mad) { send(mock_port.agents.at(agent), &mad, sizeof mad, 0); }

/// A PathRecord has the destination's GID as its third component and its LID as its fifth.
void answer_path_query(int agent, verbs::Mad mad) {
    ++mock_port.path_queries;
    auto packet = std::bit_cast<umad_sa_packet>(mad.bytes);
    auto record = load<ibv_path_record>(packet.data);
    const std::uint64_t components = big_endian(std::uint64_t{packet.comp_mask});
    const auto found = std::ranges::find_if(mock_port.lids, [&](const auto& each) {
        return ((components & 4) != 0 && each.first == std::bit_cast<Gid>(record.dgid)) ||
               ((components & 16) != 0 && each.second == big_endian(record.dlid));
    });
    const bool sound = big_endian(mad.address.lid) == MockPort::manager_lid &&
                       packet.mad_hdr.method == UMAD_METHOD_GET &&
                       big_endian(packet.mad_hdr.attr_id) == UMAD_SA_ATTR_PATH_REC;
    packet.mad_hdr.method = UMAD_METHOD_GET_RESP;
    packet.mad_hdr.tid |= big_endian(std::uint64_t{0xabcd} << 32);
    if (sound && found != mock_port.lids.end()) {
        record.dgid = std::bit_cast<ibv_gid>(found->first);
        record.dlid = big_endian(found->second);
        record.qosclass_sl = big_endian(std::uint16_t{MockPort::service_level});
        store(packet.data, record);
    } else {
        packet.mad_hdr.status = big_endian(std::uint16_t{UMAD_SA_STATUS_NO_RECORDS << 8});
    }
    mad.bytes = std::bit_cast<decltype(mad.bytes)>(packet);
    pass_to(agent, mad);
}

} // namespace

void MockPort::deliver(const verbs::Mad& mad) const { pass_to(manager_agent, mad); }

void MockPort::raise(ibv_event_type type) const {
    const ib_uverbs_async_event_desc event{.element = 1, .event_type = type};
    for (const int pipe : event_pipes) send(pipe, &event, sizeof event, MSG_NOSIGNAL);
}

void MockPort::unplug() {
    for (const int pipe : std::exchange(event_pipes, {})) close(pipe);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {

decltype(ibv_open_device) __real_ibv_open_device;
decltype(ibv_query_device) __real_ibv_query_device;
decltype(ibv_modify_qp) __real_ibv_modify_qp;
decltype(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2;
decltype(ibv_dereg_mr) __real_ibv_dereg_mr;
decltype(_ibv_query_gid_table) __real__ibv_query_gid_table;

ibv_context* __wrap_ibv_open_device(ibv_device* device) {
    ibv_context* context = __real_ibv_open_device(device);
    if (context != nullptr && mock_port.infiniband)
        real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_infiniband_port);
    if (std::array<int, 2> ends{};
        context != nullptr && mock_port.has_own_events && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0) {
        context->async_fd = ends[0];
        mock_port.event_pipes.push_back(ends[1]);
    }
    return context;
}

int __wrap_ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
    const int error = __real_ibv_query_device(context, attributes);
    if (mock_port.says_soft_roce) attributes->vendor_id = 0xffffff;
    return error;
}

int __wrap_ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    if ((mask & IBV_QP_AV) != 0) mock_port.paths.push_back(attributes->ah_attr);
    return __real_ibv_modify_qp(qp, attributes, mask);
}

ibv_mr* __wrap_ibv_reg_mr_iova2(ibv_pd* pd, void* start, std::size_t length, std::uint64_t iova, unsigned access) {
    if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && mock_port.locked_bytes + length > limit.rlim_cur) {
        errno = ENOMEM;
        return nullptr;
    }
    ibv_mr* made = __real_ibv_reg_mr_iova2(pd, start, length, iova, access);
    if (made != nullptr) mock_port.locked_bytes += length;
    return made;
}

int __wrap_ibv_dereg_mr(ibv_mr* mr) {
    const std::size_t length = mr->length;
    const int error = __real_ibv_dereg_mr(mr);
    if (error == 0) mock_port.locked_bytes -= length;
    return error;
}

/// As in Linux, the addresses of the port's interface are GIDs. Only those of 10.9.0.0/16 are added here.
ssize_t __wrap__ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t room, std::uint32_t flags,
                                    std::size_t entry_size) {
    ssize_t count = __real__ibv_query_gid_table(context, entries, room, flags, entry_size);
    // The backend asks the real kernel about the interface, and that of an adapter under exec is not there.
    const bool is_simulated = std::getenv("RNICSIM_REAL_DEVICE") == nullptr;
    for (ssize_t i = 0; is_simulated && i < count; ++i) entries[i].ndev_ifindex = if_nametoindex("lo");
    ifaddrs* all = nullptr;
    getifaddrs(&all);
    for (const ifaddrs* each = all; each != nullptr && count > 0; each = each->ifa_next) {
        if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
        const std::uint32_t address = ntohl(reinterpret_cast<sockaddr_in*>(each->ifa_addr)->sin_addr.s_addr);
        if (address >> 16 != 0x0a09 || std::string_view(each->ifa_name) != "lo") continue;
        entries[count] = entries[0];
        entries[count].gid = std::bit_cast<ibv_gid>(ipv4_gid(address));
        entries[count].gid_index = count;
        ++count;
    }
    freeifaddrs(all);
    return count;
}

int __wrap_umad_open_port(const char* /*device*/, int /*port*/) {
    errno = mock_port.umad_open_error;
    std::array<int, 2> ends{};
    if (errno != 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) return -EIO;
    mock_port.agents[ends[0]] = ends[1];
    return ends[0];
}

int __wrap_umad_close_port(int id) { return close(id); }
int __wrap_umad_get_fd(int id) { return id; }

int __wrap_umad_register2(int id, umad_reg_attr* wanted, std::uint32_t* /*agent*/) {
    if (wanted->mgmt_class == UMAD_CLASS_CM && wanted->method_mask[0] == 1U << UMAD_METHOD_SEND)
        mock_port.manager_agent = id;
    return mock_port.umad_register_error;
}

int __wrap_umad_send(int id, int /*agent*/, void* buffer, int /*length*/, int /*timeout*/, int /*retries*/) {
    const verbs::Mad mad{*umad_get_mad_addr(buffer),
                         load<decltype(verbs::Mad::bytes)>(static_cast<std::uint8_t*>(umad_get_mad(buffer)))};
    id == mock_port.manager_agent ? mock_port.sent.push_back(mad) : answer_path_query(id, mad);
    return 0;
}

int __wrap_umad_recv(int id, void* buffer, int* /*length*/, int /*timeout*/) {
    verbs::Mad mad;
    if (recv(id, &mad, sizeof mad, MSG_DONTWAIT) != sizeof mad) return -EAGAIN;
    *umad_get_mad_addr(buffer) = mad.address;
    store(static_cast<std::uint8_t*>(umad_get_mad(buffer)), mad.bytes);
    return 0;
}

} // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

} // namespace rnicsim::bench
