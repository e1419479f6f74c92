/// PVRDMA's commands and replies, each of which follows its header, and their attributes in neutral terms.
#pragma once

#include <rnicsim/abi/pvrdma.hpp>

namespace rnicsim::pvrdma {

enum class Code : std::uint32_t {
    query_port,
    query_pkey,
    create_pd,
    destroy_pd,
    create_mr,
    destroy_mr,
    create_cq,
    resize_cq,
    destroy_cq,
    create_qp,
    modify_qp,
    query_qp,
    destroy_qp,
    create_context,
    destroy_context,
    create_bind,
    destroy_bind,
    create_srq,
    modify_srq,
    query_srq,
    destroy_srq,
};
inline constexpr std::uint32_t reply_bit = 1U << 31;

/// Whether the driver waits for a reply and an interrupt. An interrupt for any other would end the next wait early.
constexpr bool is_awaited(Code code) {
    constexpr std::array awaited{Code::query_port, Code::query_pkey, Code::create_context, Code::create_pd,
                                 Code::create_mr,  Code::create_cq,  Code::create_qp,      Code::create_srq,
                                 Code::modify_qp,  Code::query_qp,   Code::query_srq};
    return std::ranges::find(awaited, code) != awaited.end();
}

struct CommandHeader {
    std::uint64_t cookie;
    Code code;
    std::uint32_t reserved;
};
struct ReplyHeader {
    std::uint64_t cookie;
    std::uint32_t acknowledged; ///< the code with reply_bit
    std::uint32_t error;        ///< only its lowest byte counts
};

struct PortState {
    std::uint32_t state, max_mtu, active_mtu, gid_table_size, flags, max_message_bytes, bad_pkeys, bad_qkeys;
    std::uint16_t pkey_table_size, lid, manager_lid;
    std::uint8_t lid_mask_bits, virtual_lanes, manager_level, subnet_timeout, init_type, width, speed, physical_state;
    std::uint16_t reserved;
};
static_assert(sizeof(PortState) == 48);
inline constexpr std::uint32_t port_down = 1, port_active = 4;

struct Path {
    Gid destination;
    std::uint32_t flow_label;
    std::uint8_t source_gid_index, hop_limit, traffic_class, reserved;
    std::uint16_t lid, vlan;
    std::uint8_t service_level, path_bits, rate, has_route, port;
    MacAddress destination_mac;
    std::uint8_t padding;
};
static_assert(sizeof(Path) == 40);

struct QpFields {
    std::uint32_t state, current_state, path_mtu, migration_state, qkey, receive_psn, send_psn;
    QpNumber destination_qp;
    std::uint32_t access;
    std::uint16_t pkey_index, alternate_pkey_index;
    std::uint8_t notify_when_drained, draining, max_reads_outgoing, max_reads_incoming, min_rnr_timer, port, timeout,
        retry_count, rnr_retry, alternate_port, alternate_timeout;
    std::array<std::uint8_t, 5> reserved;
    QpCapacity capacity;
    std::uint32_t padding;
    Path path, alternate_path;
};
static_assert(sizeof(QpFields) == 160);

struct QueryPkey {
    std::uint8_t port, index;
};
struct CreateMr {
    static constexpr std::uint32_t physical = 1, fast_register = 2;
    std::uint64_t address, length;
    BusAddress directory;
    PdHandle pd;
    std::uint32_t access, flags, pages;
};
struct MrCreated {
    std::uint32_t handle;
    MemoryKey local_key, remote_key;
};
struct CreateCq {
    BusAddress directory;
    ContextHandle context;
    std::uint32_t entries, pages, reserved;
};
struct CqCreated {
    std::uint32_t handle, entries;
};
struct CreateSrq {
    BusAddress directory;
    PdHandle pd;
    std::uint32_t pages;
    SrqAttributes attributes;
    std::uint32_t padding;
    std::uint64_t type; ///< only its lowest byte counts; 0 is a basic SRQ
};
struct ModifySrq {
    SrqHandle srq;
    std::uint32_t changes;
    SrqAttributes attributes;
};
struct CreateQp {
    BusAddress directory;
    PdHandle pd;
    CqHandle send_cq, receive_cq;
    SrqHandle srq;
    QpCapacity capacity;
    std::uint32_t unused_key, unused_access;
    std::uint16_t pages, send_pages; ///< the state page counts in the first only
    std::uint16_t max_atomic_size;
    std::uint8_t signal_all;
    QpType type;
    std::uint32_t has_srq; ///< only its lowest byte counts
};
static_assert(sizeof(CreateQp) == 64);
/// Before version 20 there is no handle, and the number serves as one.
struct QpCreated {
    QpNumber number;
    std::uint32_t handle;
    QpCapacity capacity;
};
struct OldQpCreated {
    QpNumber number;
    QpCapacity capacity;
};
struct ModifyQp {
    std::uint32_t qp, mask;
    QpFields fields;
};
struct CreateBind {
    std::uint32_t unused_mtu, unused_vlan, index;
    Gid gid;
    std::uint32_t gid_type; ///< only its lowest byte counts
};

inline constexpr std::size_t command_slot_size = sizeof(CommandHeader) + sizeof(ModifyQp);

/// MTUs are coded 1 to 5. Any other code gives 0.
constexpr std::uint16_t mtu_bytes(std::uint32_t code) { return code >= 1 && code <= 5 ? 128 << code : 0; }
constexpr std::uint32_t mtu_code(std::uint16_t bytes) {
    return std::has_single_bit(bytes) ? std::countr_zero(bytes) - 7 : 0;
}

constexpr QpAttributes to_neutral(const QpFields& fields) {
    const Path& path = fields.path;
    return {.address = {path.destination, path.flow_label, path.destination_mac, path.source_gid_index, path.hop_limit,
                        path.traffic_class, path.service_level, StaticRate{path.rate}},
            .access = fields.access,
            .qkey = fields.qkey,
            .receive_psn = fields.receive_psn,
            .send_psn = fields.send_psn,
            .destination_qp = fields.destination_qp,
            .path_mtu = mtu_bytes(fields.path_mtu),
            .pkey_index = fields.pkey_index,
            .state = static_cast<QpState>(std::min(fields.state, 255U)),
            .current_state = static_cast<QpState>(std::min(fields.current_state, 255U)),
            .port = fields.port,
            .timeout = fields.timeout,
            .retry_count = fields.retry_count,
            .rnr_retry = fields.rnr_retry,
            .min_rnr_timer = fields.min_rnr_timer,
            .max_reads_outgoing = fields.max_reads_outgoing,
            .max_reads_incoming = fields.max_reads_incoming,
            .notify_when_drained = fields.notify_when_drained,
            .draining = fields.draining,
            .migration_state = static_cast<MigrationState>(std::min(fields.migration_state, 255U))};
}

constexpr QpFields from_neutral(const QpAttributes& attributes, const QpCapacity& capacity) {
    const AddressVector& address = attributes.address;
    return {.state = raw(attributes.state),
            .current_state = raw(attributes.current_state),
            .path_mtu = mtu_code(attributes.path_mtu),
            .migration_state = raw(attributes.migration_state),
            .qkey = attributes.qkey,
            .receive_psn = attributes.receive_psn,
            .send_psn = attributes.send_psn,
            .destination_qp = attributes.destination_qp,
            .access = attributes.access,
            .pkey_index = attributes.pkey_index,
            .notify_when_drained = attributes.notify_when_drained,
            .draining = attributes.draining,
            .max_reads_outgoing = attributes.max_reads_outgoing,
            .max_reads_incoming = attributes.max_reads_incoming,
            .min_rnr_timer = attributes.min_rnr_timer,
            .port = attributes.port,
            .timeout = attributes.timeout,
            .retry_count = attributes.retry_count,
            .rnr_retry = attributes.rnr_retry,
            .capacity = capacity,
            .path = {.destination = address.destination,
                     .flow_label = address.flow_label,
                     .source_gid_index = address.source_gid_index,
                     .hop_limit = address.hop_limit,
                     .traffic_class = address.traffic_class,
                     .service_level = address.service_level,
                     .rate = raw(address.static_rate),
                     .has_route = 1,
                     .port = 1,
                     .destination_mac = address.destination_mac}};
}

} // namespace rnicsim::pvrdma
