#include <rnicsim/verbs/gid_table.hpp>

#include <bit>

namespace rnicsim::verbs {

std::optional<std::uint32_t> GidTable::set(std::uint32_t index, const GidEntry& entry) {
    const std::optional<std::uint32_t> real = port_.bind(entry);
    if (real) real_indices_[index] = *real;
    return real;
}

std::optional<ibv_ah_attr> GidTable::real_path(const AddressVector& vector) const {
    const auto source = real_indices_.find(vector.source_gid_index);
    if (source == real_indices_.end()) return std::nullopt;
    return ibv_ah_attr{.grh = {.dgid = std::bit_cast<ibv_gid>(port_.locate(vector.destination)),
                               .flow_label = vector.flow_label,
                               .sgid_index = static_cast<std::uint8_t>(source->second),
                               .hop_limit = vector.hop_limit,
                               .traffic_class = vector.traffic_class},
                       .sl = vector.service_level,
                       .static_rate = raw(vector.static_rate),
                       .is_global = 1,
                       .port_num = port_.number()};
}

} // namespace rnicsim::verbs
