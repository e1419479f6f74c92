#include <rnicsim/check/management.hpp>
#include <rnicsim/check/stream.hpp>
#include <rnicsim/roce/wire.hpp>

namespace rnicsim::check {
namespace {

constexpr std::uint8_t connection_management_class = 0x07;
constexpr std::size_t mad_header_bytes = 24;
constexpr std::size_t decoded_bytes = mad_header_bytes + 52; ///< as far as a request's MTU
constexpr std::uint16_t first_message_attribute = 0x10;
constexpr auto message_names = std::to_array<std::string_view>(
    {"REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"});

/// rdma_cm makes a service id of a port space and a port.
std::string describe_service(std::uint64_t id) {
    return id >> 24 == 1 ? fmt::format("port {}", id & 0xffff) : fmt::format("service {:#x}", id);
}

} // namespace

std::optional<ManagementMessage> decode_management(std::uint64_t frame, const roce::Packet& packet,
                                                   std::size_t captured) {
    using roce::wire::get;
    const ConstBytes mad = packet.payload;
    if (packet.destination_qp != gsi_qp_number || service_of(packet.opcode) != roce::Service::ud ||
        std::min(captured, mad.size()) < decoded_bytes || mad[1] != connection_management_class)
        return {};
    const std::size_t kind = get<std::uint16_t>(&mad[16]) - first_message_attribute;
    if (kind >= message_names.size()) return {};
    const std::uint8_t* body = &mad[mad_header_bytes];
    const auto upper_24_bits = [body](std::size_t offset) { return get<std::uint32_t>(body + offset) >> 8; };

    const std::string_view name = message_names[kind];
    ManagementMessage message{frame, packet.route.source, packet.route.destination, name, get<std::uint32_t>(body)};
    if (name != "REQ" && !name.starts_with("SIDR")) message.remote_id = get<std::uint32_t>(body + 4);
    if (name == "REQ") {
        message.qp = QpNumber{upper_24_bits(32)};
        message.psn = upper_24_bits(44);
        if (const std::uint32_t mtu = 128U << (body[50] >> 4); is_path_mtu(mtu)) message.mtu = mtu;
        message.detail =
            fmt::format("{}, READ depths {} out and {} in, {} retries, {} RNR retries",
                        describe_service(get<std::uint64_t>(body + 8)), body[39], body[35], body[47] & 7, body[50] & 7);
    } else if (name == "REP") {
        message.qp = QpNumber{upper_24_bits(12)};
        message.psn = upper_24_bits(20);
        message.detail = fmt::format("READ depths {} out and {} in", body[25], body[24]);
    } else if (name == "REJ") {
        message.detail = fmt::format("reason {}", get<std::uint16_t>(body + 10));
    } else if (name == "DREQ") {
        message.qp = QpNumber{upper_24_bits(8)};
    } else if (name == "SIDR_REQ") {
        message.detail = describe_service(get<std::uint64_t>(body + 8));
    } else if (name == "SIDR_REP") {
        message.qp = QpNumber{upper_24_bits(8)};
        message.detail = fmt::format("status {}, Q_Key {:#x}", body[4], get<std::uint32_t>(body + 20));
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
