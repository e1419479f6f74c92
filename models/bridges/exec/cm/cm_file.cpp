#include <rnicsim/exec/cm/cm_file.hpp>

namespace rnicsim::exec {
namespace {

/// Unread events of a channel, and groups of an identifier.
constexpr std::size_t most_waiting = 65536;
constexpr std::uint32_t communication_established = raw(EventType::communication_established);

/// Newer than Debian 12's kernel headers. rdma_resolve_addrinfo() reports its result with it.
struct WriteEvent {
    static constexpr std::uint32_t command = 24;
    std::uint32_t id;
    std::uint32_t reserved;
    std::uint32_t event;
    std::int32_t status;
    std::uint64_t argument;
};

} // namespace

/// A command on its way through a handler.
struct CmFile::Invocation {
    Thread& caller;
    Process& process;
    ConstBytes input;
    std::size_t output_size;

    template <typename T>
    T take(std::size_t least = sizeof(T)) const {
        require(input.size() >= least);
        T command{};
        std::memcpy(&command, input.data(), std::min(input.size(), sizeof command));
        return command;
    }

    /// An older library has room for only the first `least` bytes.
    template <typename T>
    void give(std::uint64_t address, const T& response, std::size_t least = sizeof(T)) const {
        require(output_size >= least, ENOSPC);
        require(process.copy_to(address, bytes_of(response).first(std::min(sizeof response, output_size))), EFAULT);
    }
};

Result CmFile::write(Thread& caller, ConstBytes data) {
    // Linux wants the credentials with which the file was opened, and a child has a copy of its own.
    require(caller.process().id() == opener(), EACCES);
    require(data.size() >= sizeof(rdma_ucm_cmd_hdr));
    const auto header = load<rdma_ucm_cmd_hdr>(data.data());
    require(header.in <= data.size() - sizeof header);
    execute(header.cmd, {caller, caller.process(), data.subspan(sizeof header, header.in), header.out});
    return {};
}

void CmFile::release() {
    // Destroying a listener also destroys others, so the place is kept by number.
    for (std::uint32_t number = 0; CmId* id = manager_.ids().first_on(*this, number);) {
        number = id->number;
        manager_.protocol().destroy(*id);
    }
}

CmId& CmFile::find(std::uint32_t number) const {
    CmId* id = manager_.ids().find(number);
    if (id == nullptr) throw Refusal{ENOENT};
    require(id->channel == this);
    return *id;
}

CmId& CmFile::find_with_device(std::uint32_t number) const {
    CmId& id = find(number);
    require(id.node != nullptr);
    return id;
}

void CmFile::execute(std::uint32_t command, const Invocation& call) {
    CmProtocol& protocol = manager_.protocol();
    switch (command) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_id(call);
    case RDMA_USER_CM_CMD_QUERY_ROUTE: {
        const auto input = call.take<rdma_ucm_query>();
        return call.give(input.response, route_of(find(input.id)), offsetof(rdma_ucm_query_route_resp, ibdev_index));
    }
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
        const auto input = call.take<rdma_ucm_init_qp_attr>();
        return call.give(input.response, qp_attributes_of(find(input.id), input.qp_state));
    }
    case RDMA_USER_CM_CMD_GET_EVENT: return get_event(call);
    case RDMA_USER_CM_CMD_SET_OPTION: return set_option(call);
    case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate(call);
    case WriteEvent::command: return write_event(call);
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join_group(call);
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave_group(call);
    case RDMA_USER_CM_CMD_CONNECT: return connect(call);
    case RDMA_USER_CM_CMD_DISCONNECT: return protocol.disconnect(find(call.take<rdma_ucm_disconnect>().id));
    case RDMA_USER_CM_CMD_LISTEN: {
        const auto input = call.take<rdma_ucm_listen>();
        return manager_.listen(find(input.id), input.backlog);
    }
    case RDMA_USER_CM_CMD_DESTROY_ID: {
        const auto input = call.take<rdma_ucm_destroy_id>();
        CmId& id = find(input.id);
        const rdma_ucm_destroy_id_resp response{id.events_reported};
        protocol.destroy(id);
        return call.give(input.response, response);
    }
    case RDMA_USER_CM_CMD_BIND_IP: {
        const auto input = call.take<rdma_ucm_bind_ip>();
        return manager_.addresses().bind(find(input.id), input.addr);
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
        const auto input = call.take<rdma_ucm_resolve_ip>();
        return manager_.resolve(find(input.id), input);
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
        return manager_.addresses().resolve_route(find(call.take<rdma_ucm_resolve_route>().id));
    case RDMA_USER_CM_CMD_ACCEPT: {
        const auto input = call.take<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
        return protocol.accept(find_with_device(input.id), input);
    }
    case RDMA_USER_CM_CMD_REJECT: {
        const auto input = call.take<rdma_ucm_reject>();
        return protocol.reject(find_with_device(input.id), input);
    }
    case RDMA_USER_CM_CMD_NOTIFY: {
        const auto input = call.take<rdma_ucm_notify>();
        CmId& id = find(input.id);
        require(input.event == communication_established);
        return protocol.establish(id);
    }
    case RDMA_USER_CM_CMD_BIND:
    case RDMA_USER_CM_CMD_RESOLVE_ADDR: throw Refusal{EAFNOSUPPORT};
    case RDMA_USER_CM_CMD_GET_OPTION: throw Refusal{ENOSYS};
    default: throw Refusal{command < WriteEvent::command ? EOPNOTSUPP : EINVAL};
    }
}

void CmFile::create_id(const Invocation& call) {
    const auto input = call.take<rdma_ucm_create_id>();
    const bool datagrams = input.ps == RDMA_PS_UDP || input.ps == RDMA_PS_IPOIB ||
                           (input.ps == RDMA_PS_IB && input.qp_type == raw(QpType::ud));
    require(datagrams || input.ps == RDMA_PS_TCP || input.ps == RDMA_PS_IB);
    CmId& id = manager_.ids().add(*this);
    id.uid = input.uid;
    id.port_space = input.ps;
    id.qp_type = datagrams ? QpType::ud : input.ps == RDMA_PS_IB ? QpType{input.qp_type} : QpType::rc;
    id.datagrams = datagrams;
    id.confined_to = call.process.host();
    try {
        call.give(input.response, rdma_ucm_create_id_resp{id.number});
    } catch (const Refusal&) {
        manager_.protocol().destroy(id);
        throw;
    }
}

void CmFile::connect(const Invocation& call) {
    const auto input = call.take<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
    const CmId& id = find(input.id);
    require(id.state == CmState::route_resolved && input.conn_param.valid != 0);
    manager_.await_ports(call.caller, *id.node, id.peer_node);
    // Another thread may have destroyed it meanwhile.
    manager_.protocol().connect(find(input.id), input);
}

void CmFile::write_event(const Invocation& call) {
    const auto input = call.take<WriteEvent>();
    require(input.event == cm_event::user || input.event == cm_event::internal);
    require(size() < most_waiting, ENOMEM);
    rdma_ucm_event_resp content{};
    std::memcpy(&content.param, &input.argument, sizeof(input.argument));
    report(find(input.id), input.event, input.status, content);
}

// On Ethernet a group's GID is its address, so joining asks nobody. The library attaches the QP.
void CmFile::join_group(const Invocation& call) {
    const auto input = call.take<rdma_ucm_join_ip_mcast>();
    CmId& id = find(input.id);
    require_ip(input.addr);
    require(id.datagrams && id.node != nullptr &&
            (id.state == CmState::bound || id.state == CmState::address_resolved));
    const Gid group = gid_of(input.addr);
    require(is_multicast(group));
    require(std::max(id.groups.size(), size()) < most_waiting, ENOMEM);
    const std::uint32_t number = manager_.ids().take_number();
    call.give(input.response, rdma_ucm_create_id_resp{number});
    id.groups.push_back(number);

    rdma_ucm_event_resp content{.uid = input.uid, .id = number, .event = cm_event::multicast_join};
    content.param.ud = {.qp_num = raw(multicast_qp_number), .qkey = datagram_qkey};
    content.param.ud.ah_attr = {.grh = {.sgid_index = gid_index_of(input.addr),
                                        .hop_limit = default_hop_limit,
                                        .traffic_class = id.traffic_class},
                                .is_global = 1,
                                .port_num = 1};
    std::ranges::copy(group, content.param.ud.ah_attr.grh.dgid);
    push({id.number, content});
}

void CmFile::leave_group(const Invocation& call) {
    const auto input = call.take<rdma_ucm_destroy_id>();
    std::size_t left = 0;
    for (auto& [number, id] : manager_.ids()) left += id.channel == this ? std::erase(id.groups, input.id) : 0;
    require(left != 0, ENOENT);
    const bool unread = !extract([&](const Event& event) { return event.content.id == input.id; }).empty();
    call.give(input.response, rdma_ucm_destroy_id_resp{unread ? 0U : 1U});
}

void CmFile::get_event(const Invocation& call) {
    const auto input = call.take<rdma_ucm_get_event>();
    require(size() != 0, EAGAIN);
    call.give(input.response, front().content, offsetof(rdma_ucm_event_resp, reserved));
    if (CmId* owner = manager_.ids().find(front().owner)) {
        ++owner->events_reported;
        if (front().content.event == cm_event::connect_request) ++owner->backlog;
    }
    pop();
}

void CmFile::set_option(const Invocation& call) {
    const auto input = call.take<rdma_ucm_set_option>();
    CmId& id = find(input.id);
    require(input.level == RDMA_OPTION_ID && input.optname <= RDMA_OPTION_ID_ACK_TIMEOUT, ENOSYS);
    const bool is_byte = input.optname == RDMA_OPTION_ID_TOS || input.optname == RDMA_OPTION_ID_ACK_TIMEOUT;
    std::uint32_t value = 0;
    require(input.optlen == (is_byte ? 1 : sizeof value));
    require(call.process.copy_from(input.optval, writable_bytes_of(value).first(input.optlen)), EFAULT);
    switch (input.optname) {
    case RDMA_OPTION_ID_TOS: id.traffic_class = value; break;
    case RDMA_OPTION_ID_REUSEADDR:
        require(id.state == CmState::idle || (value != 0 && id.state != CmState::listening));
        id.reuse_address = value != 0;
        break;
    case RDMA_OPTION_ID_AFONLY:
        require(id.state <= CmState::bound);
        id.af_only = value != 0;
        break;
    default:
        require((id.qp_type == QpType::rc || id.qp_type == QpType::xrc_send) && value < 32);
        id.chosen_ack_timeout = value;
    }
}

void CmFile::migrate(const Invocation& call) {
    const auto input = call.take<rdma_ucm_migrate_id>();
    const auto from = files_.find<CmFile>(call.process.file_behind(static_cast<int>(input.fd)));
    require(from != nullptr);
    CmId& id = from->find(input.id);
    if (from.get() != this) {
        for (const Event& event : from->extract([&id](const Event& each) { return each.owner == id.number; })) {
            if (CmId* subject = manager_.ids().find(event.content.id)) subject->channel = this;
            push(event);
        }
    }
    id.channel = this;
    call.give(input.response, rdma_ucm_migrate_resp{id.events_reported});
}

} // namespace rnicsim::exec
