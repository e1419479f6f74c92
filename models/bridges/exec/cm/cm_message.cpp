#include <rnicsim/exec/cm/cm_message.hpp>

#include <algorithm>

namespace rnicsim::exec {
namespace {

/// What the header of each message holds.
constexpr std::array<std::pair<mad::Field, std::uint8_t>, 4> fixed_fields{
    {{mad::header::base_version, mad::base_version},
     {mad::header::management_class, mad::cm_class},
     {mad::header::class_version, mad::cm_version},
     {mad::header::method, mad::send_method}}};

/// From its lowest byte on.
constexpr std::array reply_vendor_id{mad::rep::vendor_id_low, mad::rep::vendor_id_middle, mad::rep::vendor_id_high};

/// Pairs each field of the message's type with its member.
template <typename Message, typename Visit>
void for_each_field(Message& message, const Visit& visit) {
    using namespace mad;
    visit(header::transaction, message.transaction);
    visit(header::modifier, message.vendor_options);
    visit(local_id, message.local_id);
    if (message.type > Attribute::req && message.type < Attribute::sidr_req) visit(remote_id, message.remote_id);
    switch (message.type) {
    case Attribute::req:
        visit(req::vendor_id, message.vendor_id);
        visit(req::service_id, message.service_id);
        visit(req::guid, message.guid);
        visit(req::qp, message.qp);
        visit(req::responder_resources, message.responder_resources);
        visit(req::initiator_depth, message.initiator_depth);
        visit(req::remote_response_timeout, message.remote_response_timeout);
        visit(req::transport, message.transport);
        visit(req::flow_control, message.flow_control);
        visit(req::psn, message.psn);
        visit(req::local_response_timeout, message.local_response_timeout);
        visit(req::retry_count, message.retry_count);
        visit(req::mtu, message.mtu);
        visit(req::rnr_retry_count, message.rnr_retry_count);
        visit(req::max_retries, message.max_retries);
        visit(req::srq, message.srq);
        visit(req::extended_transport, message.extended_transport);
        visit(req::flow_label, message.path.flow_label);
        visit(req::traffic_class, message.path.traffic_class);
        visit(req::hop_limit, message.hop_limit);
        return visit(req::ack_timeout, message.ack_timeout);
    case Attribute::mra:
        visit(mra::subject, message.subject);
        return visit(mra::service_timeout, message.service_timeout);
    case Attribute::rej:
        visit(rej::subject, message.subject);
        visit(rej::reason, message.reason);
        return visit(rej::guid, message.guid);
    case Attribute::rep:
        visit(rep::qp, message.qp);
        visit(rep::xrc_qp, message.xrc_qp);
        visit(rep::psn, message.psn);
        visit(rep::responder_resources, message.responder_resources);
        visit(rep::initiator_depth, message.initiator_depth);
        visit(rep::ack_delay, message.ack_delay);
        visit(rep::flow_control, message.flow_control);
        visit(rep::rnr_retry_count, message.rnr_retry_count);
        visit(rep::srq, message.srq);
        return visit(rep::guid, message.guid);
    case Attribute::dreq: return visit(dreq::qp, message.qp);
    case Attribute::sidr_req: return visit(sidr_req::service_id, message.service_id);
    case Attribute::sidr_rep:
        visit(sidr_rep::status, message.status);
        visit(sidr_rep::qp, message.qp);
        visit(sidr_rep::service_id, message.service_id);
        return visit(sidr_rep::qkey, message.qkey);
    default: return;
    }
}

} // namespace

MadBytes encode(const CmMessage& message) {
    constexpr std::uint16_t default_pkey = 0xffff;
    constexpr std::uint32_t permissive_lids = 0xffffffff;
    MadBytes bytes{};
    const auto put = [&bytes](mad::Field field, auto value) {
        bit_fields::set(bytes, field, static_cast<std::uint64_t>(value));
    };
    for (const auto& [field, value] : fixed_fields) put(field, value);
    put(mad::header::attribute, message.type);
    for_each_field(message, put);
    if (message.type == mad::Attribute::req) {
        put(mad::req::pkey, default_pkey);
        put(mad::req::lids, permissive_lids);
        store(&bytes[mad::req::local_gid], message.path.source);
        store(&bytes[mad::req::remote_gid], message.path.destination);
    } else if (message.type == mad::Attribute::rep) {
        for (std::size_t i = 0; i < reply_vendor_id.size(); ++i) put(reply_vendor_id[i], message.vendor_id >> 8 * i);
    } else if (message.type == mad::Attribute::rej && message.reason == mad::Reason::timeout) {
        put(mad::rej::information_size, sizeof message.guid);
    } else if (message.type == mad::Attribute::sidr_req) {
        put(mad::sidr_req::pkey, default_pkey);
    }
    const std::size_t size = mad::private_data_size(message.type);
    std::copy_n(message.private_data.begin(), size, bytes.end() - size);
    return bytes;
}

std::optional<CmMessage> decode(ConstBytes bytes) {
    const auto holds = [bytes](const auto& fixed) { return bit_fields::get(bytes, fixed.first) == fixed.second; };
    const auto take = [bytes]<typename T>(mad::Field field, T& value) {
        value = static_cast<T>(bit_fields::get(bytes, field));
    };
    if (bytes.size() != mad::size || !std::ranges::all_of(fixed_fields, holds)) return std::nullopt;
    CmMessage message;
    take(mad::header::attribute, message.type);
    if (message.type < mad::Attribute::req || message.type > mad::Attribute::sidr_rep) return std::nullopt;
    for_each_field(message, take);
    if (message.type == mad::Attribute::req) {
        message.path.source = load<Gid>(&bytes[mad::req::local_gid]);
        message.path.destination = load<Gid>(&bytes[mad::req::remote_gid]);
    } else if (message.type == mad::Attribute::rep) {
        for (std::size_t i = 0; i < reply_vendor_id.size(); ++i)
            message.vendor_id |= bit_fields::get(bytes, reply_vendor_id[i]) << 8 * i;
    }
    std::ranges::copy(bytes.last(mad::private_data_size(message.type)), message.private_data.begin());
    return message;
}

} // namespace rnicsim::exec
