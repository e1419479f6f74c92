#include <rnicsim/check/management.hpp>

#include <rnicsim/abi/mad.hpp>
#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {
namespace {

constexpr std::size_t decoded_bytes = mad::req::extended_transport.end();

/// rdma_cm makes a service id of a port space and a port.
std::string describe_service(std::uint64_t id) {
    return id >> 24 == 1 ? fmt::format("port {}", id & 0xffff) : fmt::format("service {:#x}", id);
}

} // namespace

std::optional<ManagementMessage> decode_management(std::uint64_t frame, const roce::Packet& packet,
                                                   std::size_t captured) {
    using namespace mad;
    const auto wide = [&packet](Field field) { return bit_fields::get(packet.payload, field); };
    const auto value = [&](Field field) { return static_cast<std::uint32_t>(wide(field)); };
    if (packet.destination_qp != gsi_qp_number || service_of(packet.opcode) != roce::Service::ud ||
        std::min(captured, packet.payload.size()) < decoded_bytes || value(header::management_class) != cm_class)
        return {};
    const std::string_view name = name_of(static_cast<Attribute>(value(header::attribute)));
    if (name.empty()) return {};

    ManagementMessage message{frame, packet.route.source, packet.route.destination, name, value(local_id)};
    if (name != "REQ" && !name.starts_with("SIDR")) message.remote_id = value(remote_id);
    if (name == "REQ") {
        message.qp = QpNumber{value(req::qp)};
        message.psn = value(req::psn);
        if (const std::uint32_t mtu = 128U << value(req::mtu); is_path_mtu(mtu)) message.mtu = mtu;
        message.detail =
            fmt::format("{}, READ depths {} out and {} in, {} retries, {} RNR retries",
                        describe_service(wide(req::service_id)), value(req::initiator_depth),
                        value(req::responder_resources), value(req::retry_count), value(req::rnr_retry_count));
    } else if (name == "REP") {
        message.qp = QpNumber{value(rep::qp)};
        message.psn = value(rep::psn);
        message.detail =
            fmt::format("READ depths {} out and {} in", value(rep::initiator_depth), value(rep::responder_resources));
    } else if (name == "REJ") {
        message.detail = fmt::format("reason {}", value(rej::reason));
    } else if (name == "DREQ") {
        message.qp = QpNumber{value(dreq::qp)};
    } else if (name == "SIDR_REQ") {
        message.detail = describe_service(wide(sidr_req::service_id));
    } else if (name == "SIDR_REP") {
        message.qp = QpNumber{value(sidr_rep::qp)};
        message.detail = fmt::format("status {}, Q_Key {:#x}", value(sidr_rep::status), value(sidr_rep::qkey));
    }
    return message;
}

void Agreements::see(const ManagementMessage& message) {
    const QpNumber qp = message.qp.value_or(QpNumber{});
    if (message.name == "REQ") {
        // A repeated request must not make its repeated reply look like a new connection.
        const auto [known, is_new] = requests_.try_emplace({message.source, message.local_id}, message);
        if (!is_new && (known->second.qp != message.qp || known->second.psn != message.psn)) known->second = message;
    } else if (message.name == "REP") {
        const auto found = requests_.find({message.destination, message.remote_id.value_or(0)});
        if (found == requests_.end() || found->second.remote_id == message.local_id) return;
        ManagementMessage& request = found->second;
        request.remote_id = message.local_id;
        const QpNumber active_qp = request.qp.value_or(QpNumber{});
        const std::uint32_t mtu = request.mtu.value_or(0);
        by_qp_[{message.source, qp}] = {message.frame, request.source, active_qp, message.psn.value_or(0), mtu};
        by_qp_[{request.source, active_qp}] = {message.frame, message.source, qp, request.psn.value_or(0), mtu};
    } else if (message.name == "DREQ") {
        const Agreement* ending = find(message.destination, qp);
        if (ending == nullptr) return;
        by_qp_.erase(std::pair(ending->other, ending->other_qp));
        forget(message.destination, qp);
    }
}

const Agreement* Agreements::find(const Gid& address, QpNumber qp) const {
    const auto found = by_qp_.find({address, qp});
    return found != by_qp_.end() ? &found->second : nullptr;
}

} // namespace rnicsim::check
