/// Valid requests to the stand-in kernel, as rdma-core's providers and librdmacm would make them.
#pragma once

#include "input.hpp"

#include <rnicsim/abi/exec_protocol.hpp>

#include <map>
#include <string>

namespace rnicsim::fuzz {

/// The program's memory. Its first page takes the responses.
inline constexpr std::uint64_t arena_base = 0x1000'0000;
inline constexpr std::uint64_t arena_size = 512 * KiB;

/// Of the hosts, in order.
enum class Provider : std::uint8_t { pvrdma, mlx5, ionic, ocrdma };

enum class Thing : std::uint8_t {
    none,
    pd,
    mr,
    window,
    cq,
    srq,
    qp,
    address,
    domain,
    work_queue,
    table,
    flow,
    id,
    group
};

/// An open device, and what the answers have said about it.
struct OpenFile {
    std::uint64_t inode = 0;
    int descriptor = -1;
    std::uint32_t host = 0;
    std::map<Thing, std::vector<std::uint32_t>> handles; ///< oldest first
    std::uint32_t qp_number = 0;                         ///< of the newest QP
    std::uint64_t doorbells = 0;                         ///< bus address of the newest mapping
    int channel = -1;                                    ///< the newest descriptor that came with an answer
    std::uint64_t mapping_offset = 0;                    ///< of the newest QP's send ring, where it is to be mapped
};

struct Draft {
    exec::Call call = exec::Call::write;
    Seed payload;
    Thing makes = Thing::none; ///< whose handle is the response's first word, or the one at `handle_offset`
    std::uint32_t handle_offset = 0;
};

enum class Verb : std::uint8_t {
    // clang-format off
    get_context, query_device, query_device_ex, query_port, alloc_pd, reg_mr, rereg_mr, alloc_mw, create_channel,
    create_cq, create_cq_ex, resize_cq, create_srq, modify_srq, query_srq, create_qp, modify_qp, query_qp, create_ah,
    attach, detach, open_xrcd, create_xsrq, open_qp, create_wq, modify_wq, create_table, create_hashing_qp, create_flow,
    destroy, map, map_ring, ring, load,
    create_id, destroy_id, bind, listen, resolve, resolve_route, query_route, connect, accept, reject, disconnect,
    init_qp_attr, get_event, notify, set_option, migrate, join, leave, write_event,
    catch_up, sleep, idle, spin, alarm, netlink, neighbour, unmap, count
    // clang-format on
};

/// The lower half of `choice` picks a variant, and the upper how far back from the newest object the subject lies.
/// `other` is any open file, for the requests that name a second.
Draft draft(Verb verb, std::uint8_t choice, const OpenFile& file, const OpenFile& other);

} // namespace rnicsim::fuzz
