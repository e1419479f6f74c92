#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/qp_context.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace qpc = mlx5::qpc;
namespace optional_field = mlx5::optional_field;

struct AccessRow {
    std::uint32_t right;
    Field field;
    std::uint32_t option;
};

constexpr std::array access_rows{AccessRow{rights::remote_read, qpc::remote_read, optional_field::remote_read},
                                 AccessRow{rights::remote_write, qpc::remote_write, optional_field::remote_write},
                                 AccessRow{rights::remote_atomic, qpc::remote_atomic, optional_field::remote_atomic}};

constexpr std::uint32_t migrated_code = 3;

constexpr bool takes_datagrams(QpType type) { return type == QpType::ud || type == QpType::gsi; }

QpType type_of(Message& message) {
    switch (const auto service = message.get<qpc::Service>(qpc::service)) {
    case qpc::Service::rc: return QpType::rc;
    case qpc::Service::uc: return QpType::uc;
    case qpc::Service::ud:
    case qpc::Service::umr: return QpType::ud; // it too reaches RTS without a peer
    case qpc::Service::gsi: return QpType::gsi;
    case qpc::Service::xrc: return message.get(qpc::no_sq) != 0 ? QpType::xrc_receive : QpType::xrc_send;
    default: refuse(Error::unsupported, "feature-not-offered", "this adapter has no service type {:#x}", raw(service));
    }
}

void decode_rings(Message& message, command::CreateQp& qp) {
    const auto record = message.get<BusAddress>(qpc::record);
    const auto rq_type = message.get<qpc::RqType>(qpc::rq_type);
    require(rq_type <= qpc::RqType::shared || rq_type == qpc::RqType::none, "command-field", "RQ type {} is unknown",
            raw(rq_type));
    if (rq_type == qpc::RqType::own) {
        qp.receive_ring = {.record = record,
                           .slots = 1U << message.get(qpc::log_rq_size),
                           .stride = mlx5::segment_size << message.get(qpc::log_rq_stride),
                           .options = message.get(qpc::signature) != 0 ? mlx5::signed_receives : 0};
    }
    if (rq_type == qpc::RqType::shared && !is_xrc(qp.type)) qp.srq = message.get<SrqHandle>(qpc::srq);
    if (message.get(qpc::no_sq) != 0) return;
    const bool umr_only = message.get<qpc::Service>(qpc::service) == qpc::Service::umr;
    qp.send_ring = {.record = record,
                    .slots = 1U << message.get(qpc::log_sq_size),
                    .stride = mlx5::block_size,
                    .options = (umr_only ? mlx5::send_options::umr_only : 0) |
                               (message.get(qpc::fast_registration) != 0 ? mlx5::send_options::registers_keys : 0)};
}

/// The attributes that the move sets whatever the command names.
std::uint32_t attributes_of_move(QpType type, QpState from, QpState to) {
    using namespace qp_mask;
    const bool reliable = type == QpType::rc || is_xrc(type);
    if (from == QpState::reset && to == QpState::init)
        return pkey_index | (type == QpType::gsi ? 0 : port) | (takes_datagrams(type) ? qkey : access);
    if (from == QpState::init && to == QpState::rtr && !takes_datagrams(type))
        return address | path_mtu | destination_qp | receive_psn | (reliable ? max_reads_incoming | min_rnr_timer : 0);
    if (from == QpState::rtr && to == QpState::rts)
        return send_psn | (reliable ? timeout | retry_count | rnr_retry | max_reads_outgoing : 0);
    return 0;
}

std::uint32_t attributes_named(std::uint32_t options) {
    require((options & ~optional_field::all) == 0, "qp-attribute-forbidden", "the optional fields {:#x} cannot be set",
            options & ~optional_field::all);
    constexpr auto access = optional_field::remote_read | optional_field::remote_write | optional_field::remote_atomic;
    std::uint32_t mask = 0;
    for (const auto& [option, attribute] : {std::pair{access, qp_mask::access},
                                            {optional_field::alternate_path, qp_mask::alternate_path},
                                            {optional_field::pkey_index, qp_mask::pkey_index},
                                            {optional_field::qkey, qp_mask::qkey},
                                            {optional_field::min_rnr_timer, qp_mask::min_rnr_timer},
                                            {optional_field::migration, qp_mask::migration_state},
                                            {optional_field::port, qp_mask::port}}) {
        if ((options & option) != 0) mask |= attribute;
    }
    return mask;
}

AddressVector decode_path(Message& message) {
    return {.destination = load<Gid>(message.bytes_at(qpc::remote_gid, sizeof(Gid)).data()),
            .flow_label = message.get(qpc::flow_label),
            .destination_mac = load<MacAddress>(message.bytes_at(qpc::remote_mac, sizeof(MacAddress)).data()),
            .source_gid_index = message.get<std::uint8_t>(qpc::gid_index),
            .hop_limit = message.get<std::uint8_t>(qpc::hop_limit),
            .traffic_class = message.get<std::uint8_t>(qpc::traffic_class),
            .service_level = message.get<std::uint8_t>(qpc::priority),
            .static_rate = mlx5::static_rates.at(message.get(qpc::static_rate))};
}

void encode_path(Message& message, const AddressVector& path) {
    message.set_bytes(qpc::remote_gid, path.destination);
    message.set_bytes(qpc::remote_mac, path.destination_mac);
    message.set(qpc::flow_label, path.flow_label);
    message.set(qpc::gid_index, path.source_gid_index);
    message.set(qpc::hop_limit, path.hop_limit);
    message.set(qpc::traffic_class, path.traffic_class);
    message.set(qpc::priority, path.service_level);
    message.set(qpc::service_level, path.service_level);
    message.set(qpc::static_rate, mlx5::code_of(path.static_rate));
}

std::uint32_t code_of(const QpAttributes& attributes) {
    constexpr std::uint32_t sqe = 4, sqd = 5, draining = 7;
    if (attributes.state == QpState::sqd) return attributes.draining != 0 ? draining : sqd;
    return attributes.state == QpState::sqe ? sqe : raw(attributes.state);
}

} // namespace

QpCreation decode_qp_creation(Message& message, const Hca& hca) {
    message.require_zero(qpc::offload, "tag matching");
    message.require_zero(qpc::cross_channel, "cross-channel QPs");
    message.require_zero(qpc::blocks_loopback, "QPs that block multicast loopback");
    QpCreation creation;
    command::CreateQp& qp = creation.command;
    qp.type = type_of(message);
    if (qp.type == QpType::xrc_receive) {
        qp.pd = hca.xrcd(message.get(qpc::xrcd));
    } else if (message.get<qpc::Service>(qpc::service) != qpc::Service::umr) {
        qp.pd = hca.pd(message.get(qpc::pd));
    }
    if (qp.type != QpType::xrc_receive) {
        qp.send_cq = message.get<CqHandle>(qpc::send_cq);
        qp.receive_cq = message.get<CqHandle>(qpc::receive_cq);
    }
    qp.user_index = message.get(qpc::user_index) |
                    (message.get(qpc::scatter_receives) != 0 ? mlx5::qp_options::scatter_receives : 0) |
                    (message.get(qpc::scatter_responses) != 0 ? mlx5::qp_options::scatter_responses : 0);
    decode_rings(message, qp);
    // Only the size of a descriptor bounds its SGEs and inline data.
    qp.capacity = {qp.send_ring.slots, qp.receive_ring.slots, hca.limits.max_sges, hca.limits.max_sges,
                   hca.limits.max_inline_bytes};
    if (qp.send_ring.slots != 0) hca.routes.check_uar(creation.uar = message.get(qpc::uar));

    const std::uint32_t receive_bytes = qp.receive_ring.slots * qp.receive_ring.stride;
    QueueBuffer buffer =
        queue_buffer(message, mlx5::header::page_list, message.get(qpc::log_page_size), message.get(qpc::page_offset),
                     receive_bytes + qp.send_ring.slots * qp.send_ring.stride);
    qp.receive_ring.offset = buffer.offset;
    qp.send_ring.offset = buffer.offset + receive_bytes;
    creation.pages = std::move(buffer.pages);
    return creation;
}

command::ModifyQp decode_qp_move(Message& message, QpType type, const QpAttributes& before, QpState to) {
    command::ModifyQp move{.mask = qp_mask::state, .attributes = {.state = to}};
    if (to == QpState::reset || to == QpState::error) return move;
    const std::uint32_t always = attributes_of_move(type, before.state, to);
    const std::uint32_t options = message.get(qpc::optional_fields);
    move.mask |= always | attributes_named(options);

    QpAttributes& attributes = move.attributes;
    const auto take = [&]<typename T>(std::uint32_t bit, T& attribute, Field field) {
        if ((move.mask & bit) != 0) attribute = message.get<T>(field);
    };
    take(qp_mask::pkey_index, attributes.pkey_index, qpc::pkey_index);
    take(qp_mask::port, attributes.port, qpc::port);
    take(qp_mask::qkey, attributes.qkey, qpc::qkey);
    take(qp_mask::destination_qp, attributes.destination_qp, qpc::remote_qp);
    take(qp_mask::receive_psn, attributes.receive_psn, qpc::receive_psn);
    take(qp_mask::send_psn, attributes.send_psn, qpc::send_psn);
    take(qp_mask::timeout, attributes.timeout, qpc::timeout);
    take(qp_mask::retry_count, attributes.retry_count, qpc::retry_count);
    take(qp_mask::rnr_retry, attributes.rnr_retry, qpc::rnr_retry);
    take(qp_mask::min_rnr_timer, attributes.min_rnr_timer, qpc::min_rnr_timer);
    if ((move.mask & qp_mask::address) != 0) attributes.address = decode_path(message);
    if ((move.mask & qp_mask::path_mtu) != 0) attributes.path_mtu = 128U << message.get(qpc::mtu);
    attributes.max_reads_outgoing = 1U << message.get(qpc::log_reads_outgoing);
    attributes.max_reads_incoming = 1U << message.get(qpc::log_reads_incoming);
    if (message.get(qpc::migration) != migrated_code) attributes.migration_state = MigrationState::armed;
    for (const auto& [right, field, option] : access_rows) {
        const bool changes = (always & qp_mask::access) != 0 || (options & option) != 0;
        if (changes ? message.get(field) != 0 : (before.access & right) != 0) attributes.access |= right;
    }
    return move;
}

void encode_qp_attributes(Message& message, QpType type, const QpAttributes& attributes) {
    constexpr std::uint32_t datagram_mtu = 4096;
    message.set(qpc::state, code_of(attributes));
    message.set(qpc::migration, migrated_code);
    message.set(qpc::mtu, floor_log2((takes_datagrams(type) ? datagram_mtu : attributes.path_mtu) / 128));
    message.set(qpc::pkey_index, attributes.pkey_index);
    message.set(qpc::port, attributes.port);
    message.set(qpc::qkey, attributes.qkey);
    message.set(qpc::send_psn, attributes.send_psn);
    if (takes_datagrams(type)) return;
    message.set(qpc::remote_qp, raw(attributes.destination_qp));
    message.set(qpc::receive_psn, attributes.receive_psn);
    message.set(qpc::timeout, attributes.timeout);
    message.set(qpc::retry_count, attributes.retry_count);
    message.set(qpc::rnr_retry, attributes.rnr_retry);
    message.set(qpc::min_rnr_timer, attributes.min_rnr_timer);
    message.set(qpc::log_reads_outgoing, floor_log2(attributes.max_reads_outgoing));
    message.set(qpc::log_reads_incoming, floor_log2(attributes.max_reads_incoming));
    for (const AccessRow& row : access_rows) message.set(row.field, (attributes.access & row.right) != 0 ? 1 : 0);
    encode_path(message, attributes.address);
}

} // namespace rnicsim::interfaces::hca
