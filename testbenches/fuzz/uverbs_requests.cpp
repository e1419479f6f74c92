#include "uverbs_requests.hpp"

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/ionic.hpp>
#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/abi/ocrdma.hpp>
#include <rnicsim/abi/pvrdma.hpp>

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/vmw_pvrdma-abi.h>

namespace rnicsim::fuzz {
namespace {

using exec::Call;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u64 response = arena_base;
constexpr u16 response_size = 1024;
constexpr u64 record = arena_base + page_size;
constexpr u64 first_ring = arena_base + 2 * page_size;
constexpr u64 second_ring = arena_base + 4 * page_size;
constexpr u64 cq_ring = arena_base + 6 * page_size;
constexpr u64 data = arena_base + 8 * page_size;
constexpr u32 ring_size = 2 * page_size;
constexpr u32 slots = 8;

void append(Seed& to, const Seed& part) { to.insert(to.end(), part.begin(), part.end()); }
void append(Seed& to, const auto& part) { append(to, Seed(bytes_of(part).begin(), bytes_of(part).end())); }

Seed joined(const auto&... parts) {
    Seed all;
    (append(all, parts), ...);
    return all;
}

Seed padded(Seed bytes) {
    bytes.resize(round_up(bytes.size(), 8));
    return bytes;
}

Draft plain(u32 code, const auto& common, const Seed& own = {}, Thing makes = Thing::none) {
    const Seed body = joined(common, own);
    const auto words = static_cast<u16>((sizeof(ib_uverbs_cmd_hdr) + body.size()) / 4);
    return {Call::write, joined(ib_uverbs_cmd_hdr{code, words, response_size / 4}, body), makes};
}

Draft extended(u32 code, const auto& common, const Seed& own = {}, Thing makes = Thing::none, u32 handle_offset = 0) {
    const Seed body = padded(joined(common));
    return {Call::write,
            joined(ib_uverbs_cmd_hdr{code | IB_USER_VERBS_CMD_FLAG_EXTENDED, static_cast<u16>(body.size() / 8), 40},
                   ib_uverbs_ex_cmd_hdr{response, static_cast<u16>(padded(own).size() / 8), 40}, body, padded(own)),
            makes, handle_offset};
}

Draft to_manager(u32 code, const auto& body, Thing makes = Thing::none, u32 handle_offset = 0) {
    return {Call::write, joined(rdma_ucm_cmd_hdr{code, sizeof body, response_size}, body), makes, handle_offset};
}

class Drafter {
public:
    Drafter(u8 choice, const OpenFile& file, const OpenFile& other)
        : variant_(choice % 16), age_(choice / 16), file_(file), other_(other),
          provider_(static_cast<Provider>(file.host)) {}

    Draft verbs(Verb verb) const;
    Draft mappings(Verb verb) const;
    Draft connections(Verb verb) const;
    Draft others(Verb verb) const;

private:
    static u32 handle(const OpenFile& file, Thing thing, std::size_t age) {
        const auto found = file.handles.find(thing);
        return found == file.handles.end() ? age
                                           : found->second.rbegin()[static_cast<long>(age % found->second.size())];
    }
    u32 the(Thing thing) const { return handle(file_, thing, age_); }
    Gid own_gid() const { return ipv4_gid(0x0a000001 + file_.host); }
    Seed by_provider(Seed pvrdma, Seed mlx5, Seed ionic, Seed ocrdma) const {
        return std::array{std::move(pvrdma), std::move(mlx5), std::move(ionic), std::move(ocrdma)}.at(raw(provider_));
    }
    static Seed ionic_queue(u64 address, u8 stride_shift) {
        return joined(address, slots << stride_shift, u16{slots - 1}, u8{3}, stride_shift);
    }

    Seed cq_part() const {
        return by_provider(joined(pvrdma_create_cq{cq_ring, ring_size}),
                           joined(mlx5_ib_create_cq{cq_ring, record + 8, 64}),
                           joined(ionic_queue(cq_ring, 5), ionic_queue(cq_ring + page_size, 5), u64{3}), joined(u64{}));
    }
    Seed srq_part() const {
        return by_provider(joined(pvrdma_create_srq{second_ring, ring_size}),
                           joined(mlx5_ib_create_srq{second_ring, record + 16}), {}, {});
    }
    Seed qp_part() const {
        const u8 placement = variant_ >= 8 ? 5 : 0; // in the controller, with express doorbells
        return by_provider(
            joined(pvrdma_create_qp{second_ring, first_ring, ring_size, ring_size}),
            joined(mlx5_ib_create_qp{.buf_addr = first_ring - slots * 16,
                                     .db_addr = record,
                                     .sq_wqe_count = slots,
                                     .rq_wqe_count = type() == QpType::xrc_send ? 0 : slots,
                                     .rq_wqe_shift = 4,
                                     .sq_buf_addr = first_ring}),
            joined(ionic_queue(first_ring, 6), ionic_queue(second_ring, 6), u16{}, placement, u8{}, u32{3}),
            joined(u64{}));
    }
    QpType type() const {
        constexpr std::array types{QpType::rc,         QpType::ud,       QpType::rc,          QpType::uc,
                                   QpType::raw_packet, QpType::xrc_send, QpType::xrc_receive, QpType::rc};
        return types.at(variant_ % 8);
    }

    Draft create_qp() const;
    Draft modify_qp() const;
    Draft create_flow() const;
    Draft destroy() const;
    Draft doorbell() const;
    sockaddr_in6 socket_address(u32 ipv4) const;

    u8 variant_;
    u8 age_;
    const OpenFile& file_;
    const OpenFile& other_;
    Provider provider_;
};

Draft Drafter::create_qp() const {
    const u32 pd = the(type() == QpType::xrc_receive ? Thing::domain : Thing::pd);
    const u8 has_srq = variant_ % 8 == 2 ? 1 : 0;
    return plain(IB_USER_VERBS_CMD_CREATE_QP,
                 ib_uverbs_create_qp{response, 1, pd, the(Thing::cq), the(Thing::cq), the(Thing::srq), 4, 4, 1, 1, 16,
                                     1, raw(type()), has_srq},
                 qp_part(), Thing::qp);
}

Draft Drafter::modify_qp() const {
    using namespace qp_mask;
    constexpr std::array<std::pair<QpState, u32>, 10> moves{
        {{QpState::init, pkey_index | port | qp_mask::access},
         {QpState::rtr, address | path_mtu | destination_qp | receive_psn | max_reads_incoming | min_rnr_timer},
         {QpState::rts, send_psn | timeout | retry_count | rnr_retry | max_reads_outgoing},
         {QpState::init, pkey_index | port | qkey},
         {QpState::rtr, 0},
         {QpState::rts, send_psn},
         {QpState::init, port},
         {QpState::sqd, notify_when_drained},
         {QpState::error, 0},
         {QpState::reset, 0}}};
    const auto [to, mask] = moves.at(variant_ % moves.size());
    ib_uverbs_modify_qp modify{.dest = {.sgid_index = 1, .hop_limit = 1, .is_global = 1, .port_num = 1},
                               .qp_handle = the(Thing::qp),
                               .attr_mask = mask | state,
                               .dest_qp_num = file_.qp_number,
                               .qp_access_flags = rights::remote,
                               .qp_state = raw(to),
                               .path_mtu = 3,
                               .en_sqd_async_notify = 1,
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .min_rnr_timer = 1,
                               .port_num = 1,
                               .timeout = 1};
    std::ranges::copy(own_gid(), modify.dest.dgid);
    return plain(IB_USER_VERBS_CMD_MODIFY_QP, modify);
}

Draft Drafter::create_flow() const {
    const auto specification = [](u32 type, const auto& filter) {
        return joined(type, static_cast<u32>(8 + 2 * sizeof filter), filter, filter);
    };
    const Seed layers = joined(specification(0x20, ib_uverbs_flow_eth_filter{}),
                               variant_ % 2 == 0 ? specification(0x30, ib_uverbs_flow_ipv4_filter{})
                                                 : specification(0x31, ib_uverbs_flow_ipv6_filter{}),
                               specification(0x41, ib_uverbs_flow_tcp_udp_filter{}));
    return extended(IB_USER_VERBS_EX_CMD_CREATE_FLOW,
                    joined(u32{}, the(Thing::qp), ib_uverbs_flow_attr{.num_of_specs = 3, .port = 1}, layers), {},
                    Thing::flow, 4);
}

Draft Drafter::destroy() const {
    const auto thing = static_cast<Thing>(variant_);
    const Seed bare = joined(the(thing), u32{});
    const Seed answered = joined(response, bare);
    const Seed masked = joined(u32{}, the(thing));
    switch (thing) {
    case Thing::pd: return plain(IB_USER_VERBS_CMD_DEALLOC_PD, bare);
    case Thing::mr: return plain(IB_USER_VERBS_CMD_DEREG_MR, bare);
    case Thing::window: return plain(IB_USER_VERBS_CMD_DEALLOC_MW, bare);
    case Thing::cq: return plain(IB_USER_VERBS_CMD_DESTROY_CQ, answered);
    case Thing::srq: return plain(IB_USER_VERBS_CMD_DESTROY_SRQ, answered);
    case Thing::address: return plain(IB_USER_VERBS_CMD_DESTROY_AH, bare);
    case Thing::domain: return plain(IB_USER_VERBS_CMD_CLOSE_XRCD, bare);
    case Thing::work_queue: return extended(IB_USER_VERBS_EX_CMD_DESTROY_WQ, masked);
    case Thing::table: return extended(IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL, masked);
    case Thing::flow: return extended(IB_USER_VERBS_EX_CMD_DESTROY_FLOW, masked);
    default: return plain(IB_USER_VERBS_CMD_DESTROY_QP, answered);
    }
}

Draft Drafter::verbs(Verb verb) const {
    const u32 pd = the(Thing::pd);
    const u32 cq = the(Thing::cq);
    const Seed group = joined(Gid{0xff, variant_}, the(Thing::qp), u32{});
    switch (verb) {
    case Verb::get_context:
        return plain(IB_USER_VERBS_CMD_GET_CONTEXT, response, joined(mlx5_ib_alloc_ucontext_req_v2{4, 1, 0, 0, 1}));
    case Verb::query_device: return plain(IB_USER_VERBS_CMD_QUERY_DEVICE, response);
    case Verb::query_device_ex: return extended(IB_USER_VERBS_EX_CMD_QUERY_DEVICE, u64{});
    case Verb::query_port: return plain(IB_USER_VERBS_CMD_QUERY_PORT, ib_uverbs_query_port{response, 1});
    case Verb::alloc_pd: return plain(IB_USER_VERBS_CMD_ALLOC_PD, response, {}, Thing::pd);
    case Verb::reg_mr:
        return plain(IB_USER_VERBS_CMD_REG_MR, ib_uverbs_reg_mr{response, data, ring_size, data, pd, rights::all}, {},
                     Thing::mr);
    case Verb::rereg_mr:
        return plain(IB_USER_VERBS_CMD_REREG_MR,
                     ib_uverbs_rereg_mr{response, the(Thing::mr), variant_, data, 1, data, pd});
    case Verb::alloc_mw:
        return plain(IB_USER_VERBS_CMD_ALLOC_MW, ib_uverbs_alloc_mw{response, pd, 1}, {}, Thing::window);
    case Verb::create_channel: return plain(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, response);
    case Verb::create_cq:
        return plain(IB_USER_VERBS_CMD_CREATE_CQ,
                     ib_uverbs_create_cq{response, 2, 4, 0, variant_ == 0 ? -1 : other_.channel}, cq_part(), Thing::cq);
    case Verb::create_cq_ex:
        return extended(IB_USER_VERBS_EX_CMD_CREATE_CQ, ib_uverbs_ex_create_cq{2, 4, 0, -1}, cq_part(), Thing::cq);
    case Verb::resize_cq:
        return plain(IB_USER_VERBS_CMD_RESIZE_CQ, ib_uverbs_resize_cq{response, cq, slots},
                     joined(mlx5_ib_resize_cq{data, 64}));
    case Verb::create_srq:
        return plain(IB_USER_VERBS_CMD_CREATE_SRQ, ib_uverbs_create_srq{response, 3, pd, 4, 1}, srq_part(), Thing::srq);
    case Verb::modify_srq: return plain(IB_USER_VERBS_CMD_MODIFY_SRQ, ib_uverbs_modify_srq{the(Thing::srq), 2, 0, 2});
    case Verb::query_srq: return plain(IB_USER_VERBS_CMD_QUERY_SRQ, ib_uverbs_query_srq{response, the(Thing::srq)});
    case Verb::create_qp: return create_qp();
    case Verb::modify_qp: return modify_qp();
    case Verb::query_qp: return plain(IB_USER_VERBS_CMD_QUERY_QP, ib_uverbs_query_qp{response, the(Thing::qp)});
    case Verb::create_ah: {
        ib_uverbs_create_ah create{response, 4, pd, 0, {.grh = {.sgid_index = 1}, .is_global = 1, .port_num = 1}};
        std::ranges::copy(own_gid(), create.attr.grh.dgid);
        return plain(IB_USER_VERBS_CMD_CREATE_AH, create, {}, Thing::address);
    }
    case Verb::attach: return plain(IB_USER_VERBS_CMD_ATTACH_MCAST, group);
    case Verb::detach: return plain(IB_USER_VERBS_CMD_DETACH_MCAST, group);
    case Verb::open_xrcd:
        return plain(IB_USER_VERBS_CMD_OPEN_XRCD,
                     ib_uverbs_open_xrcd{response, variant_ == 0 ? ~0U : STDERR_FILENO, O_CREAT}, {}, Thing::domain);
    case Verb::create_xsrq:
        return plain(IB_USER_VERBS_CMD_CREATE_XSRQ,
                     ib_uverbs_create_xsrq{response, 3, IB_UVERBS_SRQT_XRC, pd, 4, 1, 0, 0, the(Thing::domain), cq},
                     srq_part(), Thing::srq);
    case Verb::open_qp:
        return plain(IB_USER_VERBS_CMD_OPEN_QP,
                     ib_uverbs_open_qp{response, 1, the(Thing::domain), other_.qp_number, raw(QpType::xrc_receive)}, {},
                     Thing::qp);
    case Verb::create_wq:
        return extended(IB_USER_VERBS_EX_CMD_CREATE_WQ, ib_uverbs_ex_create_wq{0, 0, 5, pd, cq, 4, 1},
                        joined(mlx5_ib_create_wq{second_ring, record, slots, 4}), Thing::work_queue, 8);
    case Verb::modify_wq:
        return extended(IB_USER_VERBS_EX_CMD_MODIFY_WQ, ib_uverbs_ex_modify_wq{1, the(Thing::work_queue), variant_});
    case Verb::create_table:
        return extended(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL, joined(u32{}, u32{}, the(Thing::work_queue)), {},
                        Thing::table, 8);
    case Verb::create_hashing_qp:
        return extended(IB_USER_VERBS_EX_CMD_CREATE_QP,
                        ib_uverbs_ex_create_qp{.pd_handle = pd,
                                               .qp_type = raw(QpType::raw_packet),
                                               .comp_mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE,
                                               .rwq_ind_tbl_handle = the(Thing::table)},
                        joined(mlx5_ib_create_qp_rss{1, MLX5_RX_HASH_FUNC_TOEPLITZ, 40}), Thing::qp);
    case Verb::create_flow: return create_flow();
    default: return destroy();
    }
}

/// Variant 0 announces a send, and any other arms the CQ.
Draft Drafter::doorbell() const {
    const u32 qp = the(Thing::qp);
    const u32 cq = the(Thing::cq);
    const u32 number = file_.qp_number;
    const Seed offset_and_value =
        variant_ == 0
            ? by_provider(joined(pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_send | qp),
                          joined(mlx5::uar::first_register, u32{}, big_endian(number << 8 | 1)),
                          joined(u32{8} * raw(ionic::QueueType::send), ionic::Doorbell{.index = 1, .queue = number}),
                          joined(ocrdma::send_doorbell, 1U << ocrdma::send_count_shift | qp))
            : by_provider(joined(pvrdma::doorbell::cq_offset, pvrdma::doorbell::cq_arm | cq),
                          joined(mlx5::uar::cq_doorbell, u32{}, big_endian(cq)),
                          joined(u32{8} * raw(ionic::QueueType::completion), ionic::Doorbell{.ring = 1, .queue = cq}),
                          joined(ocrdma::cq_doorbell, ocrdma::CqDoorbell{.id_low = cq, .arm = 1}));
    exec::Store store{other_.doorbells + load<u32>(offset_and_value.data()), offset_and_value.size() - sizeof(u32)};
    std::copy(offset_and_value.begin() + sizeof(u32), offset_and_value.end(), store.bytes.begin());
    return {Call::store, joined(store)};
}

Draft Drafter::mappings(Verb verb) const {
    const u64 page = variant_ + (provider_ == Provider::ocrdma ? 1 : 0);
    switch (verb) {
    case Verb::map:
        return {Call::map,
                joined(exec::Mapping{(provider_ == Provider::mlx5 ? page << 8 : page) * page_size, page_size})};
    case Verb::map_ring: return {Call::map, joined(exec::Mapping{other_.mapping_offset, slots * 64})};
    case Verb::ring: return doorbell();
    default: return {Call::load, joined(exec::Store{other_.doorbells + mlx5::uar::core_clock, 8})};
    }
}

sockaddr_in6 Drafter::socket_address(u32 ipv4) const {
    sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = 7, .sin6_addr = in6addr_loopback};
    if (variant_ < 8) store(writable_bytes_of(address).data(), sockaddr_in{AF_INET, 7, {htonl(ipv4)}});
    return address;
}

Draft Drafter::connections(Verb verb) const {
    const u32 id = the(Thing::id);
    const rdma_ucm_conn_param terms{.qp_num = 9, .private_data_len = 4, .responder_resources = 1, .valid = 1};
    const sockaddr_in6 server = socket_address(0x0a000001 + variant_ % 8);
    switch (verb) {
    case Verb::create_id:
        return to_manager(RDMA_USER_CM_CMD_CREATE_ID,
                          rdma_ucm_create_id{1, response, static_cast<u16>(variant_ == 0 ? RDMA_PS_TCP : RDMA_PS_UDP)},
                          Thing::id);
    case Verb::destroy_id: return to_manager(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{response, id});
    case Verb::bind: return to_manager(RDMA_USER_CM_CMD_BIND_IP, rdma_ucm_bind_ip{response, server, id});
    case Verb::listen: return to_manager(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{id});
    case Verb::resolve: {
        // No link joins the hosts, so only a client on the server's own gets an answer.
        sockaddr_in6 client = variant_ < 4 ? server : sockaddr_in6{};
        client.sin6_port = 0;
        return to_manager(RDMA_USER_CM_CMD_RESOLVE_IP, rdma_ucm_resolve_ip{client, server, id});
    }
    case Verb::resolve_route: return to_manager(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{id});
    case Verb::query_route: return to_manager(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{response, id});
    case Verb::connect: return to_manager(RDMA_USER_CM_CMD_CONNECT, rdma_ucm_connect{terms, id});
    case Verb::accept: return to_manager(RDMA_USER_CM_CMD_ACCEPT, rdma_ucm_accept{2, terms, id});
    case Verb::reject: return to_manager(RDMA_USER_CM_CMD_REJECT, rdma_ucm_reject{id});
    case Verb::disconnect: return to_manager(RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{id});
    case Verb::init_qp_attr:
        return to_manager(RDMA_USER_CM_CMD_INIT_QP_ATTR, rdma_ucm_init_qp_attr{response, id, variant_});
    case Verb::get_event:
        return to_manager(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{response}, Thing::id,
                          offsetof(rdma_ucm_event_resp, id));
    case Verb::notify:
        return to_manager(RDMA_USER_CM_CMD_NOTIFY, rdma_ucm_notify{id, raw(EventType::communication_established)});
    case Verb::set_option:
        return to_manager(RDMA_USER_CM_CMD_SET_OPTION,
                          rdma_ucm_set_option{response, id, RDMA_OPTION_ID, variant_, variant_ % 3 == 0 ? 1U : 4U});
    case Verb::migrate:
        return to_manager(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{response, handle(other_, Thing::id, age_),
                                                                           static_cast<u32>(other_.descriptor)});
    case Verb::join:
        return to_manager(RDMA_USER_CM_CMD_JOIN_IP_MCAST,
                          rdma_ucm_join_ip_mcast{response, 3, socket_address(0xe0000001), id}, Thing::group);
    case Verb::leave: return to_manager(RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{response, the(Thing::group)});
    default: return to_manager(24, std::array<u32, 6>{id, 0, 18}); // WRITE_CM_EVENT, of the type USER
    }
}

Draft Drafter::others(Verb verb) const {
    constexpr std::array<u16, 3> operations{RDMA_NLDEV_CMD_GET, RDMA_NLDEV_CMD_GET_CHARDEV, RDMA_NLDEV_CMD_SYS_GET};
    switch (verb) {
    case Verb::catch_up: return {variant_ % 2 == 0 ? Call::catch_up : Call::yield};
    case Verb::sleep: return {variant_ % 2 == 0 ? Call::sleep : Call::block, joined(exec::Sleep{never})};
    case Verb::idle: return {Call::idle, joined(doorbell().payload, Time{}, never, never, u64{})};
    case Verb::spin:
        if (variant_ % 2 == 0) return {Call::sample, joined(cq_ring | exec::read_repeatedly)};
        return {Call::spin, joined(exec::Spin{1, {cq_ring}})};
    case Verb::alarm: return {Call::alarm, joined(exec::Alarm{5us, 20us})};
    case Verb::unmap:
        return {Call::unmap, joined(exec::Unmap{cq_ring, cq_ring + page_size, ~u64{}, 1,
                                                static_cast<exec::Unmap::Kind>(variant_ % 3)})};
    case Verb::netlink:
        return {Call::netlink,
                joined(nlmsghdr{36, static_cast<u16>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, operations.at(variant_ % 3))),
                                NLM_F_DUMP},
                       nlattr{8, RDMA_NLDEV_ATTR_DEV_INDEX}, file_.host, nlattr{11, RDMA_NLDEV_ATTR_CHARDEV_TYPE},
                       "uverbs\0")};
    default: return {Call::neighbour, joined(own_gid())};
    }
}

} // namespace

Draft draft(Verb verb, std::uint8_t choice, const OpenFile& file, const OpenFile& other) {
    const Drafter drafter(choice, file, other);
    if (verb < Verb::map) return drafter.verbs(verb);
    if (verb < Verb::create_id) return drafter.mappings(verb);
    return verb < Verb::catch_up ? drafter.connections(verb) : drafter.others(verb);
}

} // namespace rnicsim::fuzz
