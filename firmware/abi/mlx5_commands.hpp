/// The fields of the mlx5 firmware's core and RDMA commands, named as in Linux's mlx5_ifc.h. Those of a context are
/// placed as in the commands that carry it.
#pragma once

#include <rnicsim/abi/mlx5_fields.hpp>

namespace rnicsim::mlx5 {

namespace header {
inline constexpr Field opcode{0x00, 16}, uid{0x10, 16}, op_mod{0x30, 16};
inline constexpr Field status{0x00, 8}, syndrome{0x20, 32}; // of the output
/// Where most commands name their object, and where its creation returns it.
constexpr Field number(std::string_view name) { return {0x48, 24, name}; }
/// A creation is this long without its page addresses, which follow.
inline constexpr std::uint32_t creation_size = 272;
inline constexpr std::uint32_t page_list = creation_size * 8;
} // namespace header

namespace eqc {
inline constexpr std::uint32_t base = 0x80;
inline constexpr Field number{0x58, 8, "eqn"}, event_bitmask{0x2c0, 64, "events"};
inline constexpr Field ignores_overrun{base + 0x0e, 1}, page_offset{base + 0x54, 6},
    log_size{base + 0x63, 5, "log_eq_size"}, uar{base + 0x68, 24, "uar"}, vector{base + 0xb4, 12, "vector"},
    log_page_size{base + 0xc3, 5}, consumer_counter{base + 0x148, 24}, producer_counter{base + 0x168, 24};
} // namespace eqc

namespace cqc {
inline constexpr std::uint32_t base = 0x80;
inline constexpr Field number = header::number("cqn"), field_select{0x60, 32, "fields"};
inline constexpr Field entry_size{base + 0x08, 3}, collapsed{base + 0x0b, 1}, ignores_overrun{base + 0x0e, 1},
    period_mode{base + 0x0f, 2}, compression{base + 0x11, 1}, page_offset{base + 0x54, 6},
    log_size{base + 0x63, 5, "log_cq_size"}, uar{base + 0x68, 24, "uar"}, period{base + 0x84, 12, "period"},
    max_count{base + 0x90, 16, "max_count"}, eq{base + 0xa0, 32, "eqn"}, log_page_size{base + 0xc3, 5},
    record{base + 0x1c0, 64};
} // namespace cqc

/// From the start of the context, which a UMR descriptor carries too.
namespace mkc {
inline constexpr std::uint32_t base = 0x80;
inline constexpr Field number = header::number("mkey_index"), listed_octwords{0x300, 32};
inline constexpr Field free{0x01, 1, "free"}, high_mode{0x03, 3}, umr_enabled{0x10, 1}, atomic{0x11, 1},
    remote_write{0x12, 1}, remote_read{0x13, 1}, local_write{0x14, 1}, mode{0x16, 2, "access_mode"},
    lowest_byte{0x38, 8}, length64{0x60, 1}, signature{0x61, 1}, remote_invalidation{0x67, 1}, pd{0x68, 24, "pd"},
    address{0x80, 64, "start_addr"}, length{0xc0, 64, "len"}, octwords{0x1a0, 32}, log_page_size{0x1db, 5};
inline constexpr std::uint32_t physical_mode = 0, paged_mode = 1;
} // namespace mkc

/// UmrSegment::mask
namespace key_mask {
inline constexpr std::uint64_t length = 1U << 0, page_size = 1U << 1, address = 1U << 6, pd = 1U << 7,
                               remote_invalidation = 1U << 8, lowest_byte = 1U << 13, local_read = 1U << 17,
                               local_write = 1U << 18, remote_read = 1U << 19, remote_write = 1U << 20,
                               atomic = 1U << 21, small_fence = 1U << 23, free = 1U << 29;
inline constexpr std::uint64_t all = length | page_size | address | pd | remote_invalidation | lowest_byte |
                                     local_read | local_write | remote_read | remote_write | atomic | small_fence |
                                     free;
} // namespace key_mask

namespace qpc {
inline constexpr std::uint32_t base = 0xc0, size = 232, path = base + 0xc0;
inline constexpr Field number = header::number("qpn"), optional_fields{0x80, 32, "optional"};
inline constexpr Field state{base, 4, "state"}, service{base + 0x08, 8, "st"}, migration{base + 0x13, 2},
    offload{base + 0x18, 4}, signature{base + 0x20, 1}, blocks_loopback{base + 0x21, 1}, pd{base + 0x28, 24, "pd"},
    mtu{base + 0x40, 3, "mtu"}, log_rq_size{base + 0x49, 4, "log_rq_size"}, log_rq_stride{base + 0x4d, 3},
    no_sq{base + 0x50, 1}, log_sq_size{base + 0x51, 4, "log_sq_size"}, uar{base + 0x68, 24, "uar"},
    user_index{base + 0x88, 24}, log_page_size{base + 0xa3, 5}, remote_qp{base + 0xa8, 24, "remote_qpn"},
    log_ack_interval{base + 0x380, 4}, log_reads_outgoing{base + 0x388, 3}, retry_count{base + 0x38d, 3},
    rnr_retry{base + 0x390, 3}, fast_registration{base + 0x394, 1}, send_psn{base + 0x3c8, 24, "send_psn"},
    send_cq{base + 0x3e8, 24, "cqn_snd"}, log_reads_incoming{base + 0x488, 3}, remote_read{base + 0x490, 1},
    remote_write{base + 0x491, 1}, remote_atomic{base + 0x492, 1}, page_offset{base + 0x494, 6},
    cross_channel{base + 0x49d, 3}, min_rnr_timer{base + 0x4a3, 5}, receive_psn{base + 0x4a8, 24, "rcv_psn"},
    xrcd{base + 0x4c8, 24, "xrcd"}, receive_cq{base + 0x4e8, 24, "cqn_rcv"}, record{base + 0x500, 64},
    qkey{base + 0x540, 32, "q_key"}, rq_type{base + 0x565, 3}, srq{base + 0x568, 24, "srqn"},
    scatter_responses{base + 0x630, 8}, scatter_receives{base + 0x638, 8};
inline constexpr Field pkey_index{path + 0x10, 16}, timeout{path + 0x40, 5}, gid_index{path + 0x48, 8, "gid_index"},
    static_rate{path + 0x54, 4}, hop_limit{path + 0x58, 8}, traffic_class{path + 0x64, 8}, flow_label{path + 0x6c, 20},
    priority{path + 0x121, 3}, service_level{path + 0x124, 4}, port{path + 0x128, 8};
inline constexpr std::uint32_t remote_gid = path + 0x80, remote_mac = path + 0x130;

enum class Service : std::uint8_t { rc, uc, ud, xrc, gsi = 8, umr = 0xc };
enum class RqType : std::uint8_t { own, shared, none = 3 };
} // namespace qpc

/// qpc::optional_fields
namespace optional_field {
inline constexpr std::uint32_t alternate_path = 1U << 0, remote_read = 1U << 1, remote_atomic = 1U << 2,
                               remote_write = 1U << 3, pkey_index = 1U << 4, qkey = 1U << 5, min_rnr_timer = 1U << 6,
                               migration = 1U << 10, port = 1U << 16;
inline constexpr std::uint32_t all =
    alternate_path | remote_read | remote_atomic | remote_write | pkey_index | qkey | min_rnr_timer | migration | port;
} // namespace optional_field

/// A plain SRQ is a receive memory pool.
namespace rmpc {
inline constexpr std::uint32_t base = 0x100, wq = base + 0x180;
inline constexpr Field number = header::number("rmpn"), changes_limit{0xbf, 1};
inline constexpr Field state{base + 0x08, 4}, wq_type{wq, 4}, page_offset{wq + 0x2b, 5}, limit{wq + 0x30, 16, "lwm"},
    pd{wq + 0x48, 24, "pd"}, record{wq + 0x80, 64}, log_stride{wq + 0x10c, 4}, log_page_size{wq + 0x113, 5},
    log_size{wq + 0x11b, 5, "log_wq_sz"};
} // namespace rmpc

namespace xrc_srqc {
inline constexpr std::uint32_t base = 0x80;
inline constexpr Field number = header::number("xrc_srqn"), new_limit{0x70, 16, "lwm"};
inline constexpr Field log_size{base + 0x04, 4, "log_srq_size"}, log_stride{base + 0x25, 3},
    xrcd{base + 0x28, 24, "xrcd"}, page_offset{base + 0x40, 6}, cq{base + 0x48, 24, "cqn"},
    log_page_size{base + 0x82, 6}, user_index{base + 0x88, 24}, pd{base + 0xc8, 24, "pd"},
    limit{base + 0xe0, 16, "lwm"}, record{base + 0x140, 64};
} // namespace xrc_srqc

namespace roce_address {
inline constexpr std::uint32_t gid = 0x80, mac = gid + 0x90, size = 32;
inline constexpr Field index{0x40, 16, "index"}, has_vlan{gid + 0x83, 1}, vlan{gid + 0x84, 12},
    version{gid + 0xd8, 8, "roce_version"};
} // namespace roce_address

} // namespace rnicsim::mlx5
