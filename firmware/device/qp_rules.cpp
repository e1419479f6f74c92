#include <rnicsim/device/qp_rules.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/device/refusal.hpp>

#include <algorithm>

namespace rnicsim::device {
namespace {

namespace attribute = qp_mask;

struct AttributeSets {
    std::uint32_t required = 0;
    std::uint32_t optional = 0;
};

/// One edge of the QP state diagram. Each kind of QP takes the attributes of the kinds that it is a case of.
struct Transition {
    QpState from;
    QpState to;
    AttributeSets any;
    AttributeSets datagram;
    AttributeSets connected;
    AttributeSets reliable;
};

constexpr std::uint32_t path_change = attribute::access | attribute::alternate_path | attribute::migration_state;
constexpr std::uint32_t retry_policy = attribute::timeout | attribute::retry_count | attribute::rnr_retry;

/// A move to RTS from a state in which the QP has been running.
constexpr Transition resuming_from(QpState from) {
    return {from,
            QpState::rts,
            {0, attribute::current_state},
            {0, attribute::qkey},
            {0, path_change},
            {0, attribute::min_rnr_timer}};
}

// InfiniBand Architecture Specification, volume 1, "Modify Queue Pair".
constexpr std::array transitions{
    Transition{QpState::reset,
               QpState::init,
               {attribute::pkey_index | attribute::port},
               {attribute::qkey},
               {attribute::access}},
    Transition{QpState::init,
               QpState::init,
               {0, attribute::pkey_index | attribute::port},
               {0, attribute::qkey},
               {0, attribute::access}},
    Transition{QpState::init,
               QpState::rtr,
               {0, attribute::pkey_index},
               {0, attribute::qkey},
               {attribute::address | attribute::path_mtu | attribute::destination_qp | attribute::receive_psn,
                attribute::alternate_path | attribute::access},
               {attribute::max_reads_incoming | attribute::min_rnr_timer}},
    Transition{QpState::rtr,
               QpState::rts,
               {attribute::send_psn, attribute::current_state},
               {0, attribute::qkey},
               {0, path_change},
               {retry_policy | attribute::max_reads_outgoing, attribute::min_rnr_timer}},
    resuming_from(QpState::rts),
    resuming_from(QpState::sqd),
    Transition{QpState::sqe, QpState::rts, {0, attribute::current_state}, {0, attribute::qkey}, {0, attribute::access}},
    Transition{QpState::rts, QpState::sqd, {0, attribute::notify_when_drained}},
    Transition{QpState::sqd,
               QpState::sqd,
               {0, attribute::pkey_index},
               {0, attribute::qkey},
               {0, path_change | attribute::address},
               {0, attribute::port | retry_policy | attribute::max_reads_outgoing | attribute::max_reads_incoming |
                       attribute::min_rnr_timer}},
};

std::string attribute_names(std::uint32_t mask) {
    constexpr auto names = std::to_array<std::string_view>({"STATE",
                                                            "CUR_STATE",
                                                            "EN_SQD_ASYNC_NOTIFY",
                                                            "ACCESS_FLAGS",
                                                            "PKEY_INDEX",
                                                            "PORT",
                                                            "QKEY",
                                                            "AV",
                                                            "PATH_MTU",
                                                            "TIMEOUT",
                                                            "RETRY_CNT",
                                                            "RNR_RETRY",
                                                            "RQ_PSN",
                                                            "MAX_QP_RD_ATOMIC",
                                                            "ALT_PATH",
                                                            "MIN_RNR_TIMER",
                                                            "SQ_PSN",
                                                            "MAX_DEST_RD_ATOMIC",
                                                            "PATH_MIG_STATE",
                                                            "CAP",
                                                            "DEST_QPN"});
    std::string text;
    for (unsigned bit = 0; bit < 32; ++bit) {
        if ((mask >> bit & 1) == 0) continue;
        if (!text.empty()) text += ", ";
        text += bit < names.size() ? std::string(names[bit]) : fmt::format("bit {}", bit);
    }
    return text;
}

AttributeSets attributes_of(const Transition& transition, QpType type) {
    AttributeSets sets = transition.any;
    const auto include = [&sets](const AttributeSets& more) {
        sets.required |= more.required;
        sets.optional |= more.optional;
    };
    const auto waive = [&sets](std::uint32_t bits) {
        sets.optional |= sets.required & bits;
        sets.required &= ~bits;
    };
    if (type == QpType::raw_packet) return {sets.required & attribute::port, sets.optional & attribute::current_state};
    const bool reliable = type == QpType::rc || is_xrc(type);
    include(reliable || type == QpType::uc ? transition.connected : transition.datagram);
    if (reliable) include(transition.reliable);
    // Each XRC QP is half of an RC QP, and ignores the other half's attributes.
    if (type == QpType::xrc_send) waive(attribute::max_reads_incoming | attribute::min_rnr_timer);
    if (type == QpType::xrc_receive)
        waive(attribute::max_reads_outgoing | attribute::retry_count | attribute::rnr_retry);
    if (type == QpType::gsi) sets.required &= ~attribute::port; // it is made for its port
    return sets;
}

} // namespace

void check_transition(QpType type, QpState from, QpState to, std::uint32_t mask) {
    AttributeSets sets;
    const bool always_legal = to == QpState::reset || (to == QpState::error && from != QpState::reset);
    if (!always_legal) {
        const auto* found = std::ranges::find_if(
            transitions, [&](const Transition& transition) { return transition.from == from && transition.to == to; });
        require(found != transitions.end(), "qp-transition", "a QP cannot move from {} to {}", name_of(from),
                name_of(to));
        sets = attributes_of(*found, type);
    }
    if (const std::uint32_t missing = sets.required & ~mask; missing != 0) {
        refuse(Error::invalid, "qp-attribute-missing", "moving a QP of type {} from {} to {} also needs {}",
               name_of(type), name_of(from), name_of(to), attribute_names(missing));
    }
    if (const std::uint32_t extra = mask & ~(sets.required | sets.optional | attribute::state); extra != 0) {
        refuse(Error::invalid, "qp-attribute-forbidden", "moving a QP of type {} from {} to {} cannot set {}",
               name_of(type), name_of(from), name_of(to), attribute_names(extra));
    }
}

void check_attributes(std::uint32_t mask, const QpAttributes& attributes, const Capabilities& limits,
                      const PortAttributes& port) {
    const auto within = [mask](std::uint32_t bit, std::uint32_t value, std::uint32_t least, std::uint32_t most) {
        if ((mask & bit) == 0 || (value >= least && value <= most)) return;
        refuse(Error::invalid, "qp-attribute-range", "{} is {}; it must be from {} to {}", attribute_names(bit), value,
               least, most);
    };
    within(attribute::port, attributes.port, 1, 1);
    within(attribute::pkey_index, attributes.pkey_index, 0, port.pkey_table_size - 1U);
    within(attribute::path_mtu, attributes.path_mtu, 256, port.active_mtu);
    within(attribute::timeout, attributes.timeout, 0, 31);
    within(attribute::retry_count, attributes.retry_count, 0, 7);
    within(attribute::rnr_retry, attributes.rnr_retry, 0, 7);
    within(attribute::min_rnr_timer, attributes.min_rnr_timer, 0, 31);
    within(attribute::max_reads_outgoing, attributes.max_reads_outgoing, 0, limits.max_reads);
    within(attribute::max_reads_incoming, attributes.max_reads_incoming, 0, limits.max_reads);
    within(attribute::destination_qp, raw(attributes.destination_qp), 0, 0xffffff);
    require((mask & attribute::path_mtu) == 0 || std::has_single_bit(attributes.path_mtu), "qp-attribute-range",
            "PATH_MTU is {}, which is no power of two", attributes.path_mtu);
    require((mask & attribute::alternate_path) == 0, "feature-not-offered", "RoCE has no alternate paths");
    require((mask & attribute::migration_state) == 0 || attributes.migration_state == MigrationState::migrated,
            "feature-not-offered", "RoCE has no alternate paths, so PATH_MIG_STATE can only be MIGRATED");
    if ((mask & attribute::address) != 0) check_address(attributes.address);
}

void check_address(const AddressVector& address) {
    require(is_defined(address.static_rate), "static-rate", "{} is no static rate", raw(address.static_rate));
}

} // namespace rnicsim::device
