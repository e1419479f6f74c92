#include <rnicsim/verbs/subnet_paths.hpp>

#include <rnicsim/device/refusal.hpp>
#include <rnicsim/roce/packet.hpp>

#include <infiniband/umad_sa.h>

namespace rnicsim::verbs {
namespace {

/// The fields of a PathRecord that a query gives (InfiniBand Architecture, volume 1, 15.2.5.16).
namespace component {
constexpr std::uint64_t destination_gid = 1U << 2;
constexpr std::uint64_t source_gid = 1U << 3;
constexpr std::uint64_t destination_lid = 1U << 4;
constexpr std::uint64_t reversible = 1U << 11;
constexpr std::uint64_t path_count = 1U << 12;
} // namespace component

constexpr int query_timeout_ms = 500;
constexpr int query_retries = 3;
/// Nothing tells when a peer gets another LID.
constexpr std::chrono::seconds path_lifetime = 10s;

} // namespace

SubnetPaths::SubnetPaths(RealPort& port) : port_(port) {
    if (!port.is_infiniband()) return;
    try {
        agent_.emplace(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, MadAgent::Hears::answers);
    } catch (const std::runtime_error& error) {
        port.warn_once(fmt::format("no peer's LID can be looked up: {}", error.what()));
    }
}

SubnetPaths::Path SubnetPaths::to_gid(const Gid& source, const Gid& destination) {
    if (source == destination) return {destination, port_.attributes().lid};
    return find([&](const Path& path) { return path.destination == destination; },
                {.dgid = std::bit_cast<ibv_gid>(destination), .sgid = std::bit_cast<ibv_gid>(source)},
                component::destination_gid, roce::format_gid(destination));
}

SubnetPaths::Path SubnetPaths::to_lid(const Gid& source, std::uint16_t lid) {
    return find([&](const Path& path) { return path.lid == lid; },
                {.sgid = std::bit_cast<ibv_gid>(source), .dlid = big_endian(lid)}, component::destination_lid,
                fmt::format("LID {}", lid));
}

SubnetPaths::Path SubnetPaths::find(const std::function<bool(const Path&)>& matches, const ibv_path_record& wanted,
                                    std::uint64_t components, const std::string& name) {
    const bridges::RealClock::time_point real_now = bridges::RealClock::now();
    std::erase_if(known_, [&](const Known& each) { return each.expiry < real_now; });
    if (const auto found = std::ranges::find_if(known_, matches, &Known::path); found != known_.end())
        return found->path;
    const std::optional<Path> path = agent_ ? ask(wanted, components) : std::nullopt;
    if (!path)
        device::refuse(Error::not_found, "backend-refused", "the subnet administrator gives no path to {}", name);
    known_.push_back({*path, real_now + path_lifetime});
    return *path;
}

std::optional<SubnetPaths::Path> SubnetPaths::ask(const ibv_path_record& wanted, std::uint64_t components) {
    components |= component::source_gid | component::reversible | component::path_count;
    umad_sa_packet query{.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                     .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                     .class_version = UMAD_SA_CLASS_VERSION,
                                     .method = UMAD_METHOD_GET,
                                     .tid = big_endian(std::uint64_t{++last_transaction_}),
                                     .attr_id = big_endian(std::uint16_t{UMAD_SA_ATTR_PATH_REC})},
                         .comp_mask = big_endian(components)};
    ibv_path_record record = wanted;
    record.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
    store(query.data, record);

    const ibv_port_attr port = port_.attributes();
    const Mad request{{.lid = big_endian(port.sm_lid), .sl = port.sm_sl}, std::bit_cast<decltype(Mad::bytes)>(query)};
    if (agent_->send(request, query_timeout_ms, query_retries) != 0) return std::nullopt;
    while (const std::optional<Mad> mad = agent_->receive((query_retries + 2) * query_timeout_ms)) {
        const auto answer = std::bit_cast<umad_sa_packet>(mad->bytes);
        // The upper half is the kernel's.
        if (static_cast<std::uint32_t>(big_endian(std::uint64_t{answer.mad_hdr.tid})) != last_transaction_) continue;
        if (answer.mad_hdr.status != 0) break;
        record = load<ibv_path_record>(answer.data);
        return Path{std::bit_cast<Gid>(record.dgid), big_endian(record.dlid),
                    static_cast<std::uint8_t>(big_endian(record.qosclass_sl) & 0xf)};
    }
    return std::nullopt;
}

} // namespace rnicsim::verbs
