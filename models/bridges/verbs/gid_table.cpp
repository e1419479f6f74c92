#include <rnicsim/verbs/gid_table.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/device/refusal.hpp>

#include <bit>

namespace rnicsim::verbs {

void GidTable::set(std::uint32_t index, const std::optional<GidEntry>& entry) {
    if (entry) port_.addresses.bind(entry->gid);
    if (const auto old = entries_.extract(index)) port_.addresses.unbind(old.mapped().gid);
    if (entry) entries_.emplace(index, *entry);
}

const GidEntry* GidTable::find(const Gid& gid, GidType type) const {
    const GidEntry* best = nullptr;
    for (const auto& [index, entry] : entries_) {
        if (entry.gid == gid && (best == nullptr || entry.type == type)) best = &entry;
    }
    return best;
}

const GidEntry& GidTable::source_of(const AddressVector& vector) const {
    const auto found = entries_.find(vector.source_gid_index);
    device::require(found != entries_.end(), "gid-unbound",
                    "the address vector's source is GID index {}, at which none is bound", vector.source_gid_index);
    return found->second;
}

const ibv_gid_entry& GidTable::stand_in_for(const Gid& gid, GidType type) const {
    const ibv_gid_entry* real = port_.addresses.stand_in_for(gid, type);
    if (real == nullptr) device::refuse(Error::not_ready, "backend-refused", "the real port has no GID");
    return *real;
}

ibv_ah_attr GidTable::real_path(const AddressVector& vector) const {
    const GidEntry& source = source_of(vector);
    const bool is_simulated = port_.addresses.is_bound(vector.destination);
    if (!is_simulated && !is_multicast(vector.destination)) port_.addresses.check_reachable(source.gid);
    return path_between(stand_in_for(source.gid, source.type),
                        is_simulated ? gid_in(stand_in_for(vector.destination, source.type)) : vector.destination,
                        vector);
}

ibv_ah_attr GidTable::loopback_path() const {
    const ibv_gid_entry& own = stand_in_for(ipv4_gid(0), GidType::roce_v2);
    return path_between(own, gid_in(own), {});
}

ibv_ah_attr GidTable::path_between(const ibv_gid_entry& source, const Gid& destination,
                                   const AddressVector& vector) const {
    ibv_ah_attr path{.grh = {.dgid = std::bit_cast<ibv_gid>(destination),
                             .flow_label = vector.flow_label,
                             .sgid_index = static_cast<std::uint8_t>(source.gid_index),
                             .hop_limit = vector.hop_limit,
                             .traffic_class = vector.traffic_class},
                     .sl = vector.service_level,
                     .static_rate = raw(vector.static_rate),
                     .is_global = 1,
                     .port_num = port_.real.number()};
    if (!port_.real.is_infiniband()) return path;
    const SubnetPaths::Path found = port_.paths.to_gid(gid_in(source), destination);
    path.dlid = found.lid;
    path.sl = found.service_level;
    return path;
}

} // namespace rnicsim::verbs
