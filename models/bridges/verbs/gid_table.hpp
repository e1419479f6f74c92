#pragma once

#include <rnicsim/verbs/real_port.hpp>

namespace rnicsim::verbs {

/// The driver's GID table, with the real port's GID that stands for each entry.
class GidTable {
public:
    explicit GidTable(RealPort& port) : port_(port) {}

    /// Returns the real port's index, if it has a GID for the entry.
    std::optional<std::uint32_t> set(std::uint32_t index, const GidEntry& entry);
    void clear(std::uint32_t index) { real_indices_.erase(index); }

    /// Nothing if the vector's source GID is not set.
    std::optional<ibv_ah_attr> real_path(const AddressVector& vector) const;
    std::uint8_t port_number() const { return port_.number(); }

private:
    RealPort& port_;
    std::map<std::uint32_t, std::uint32_t> real_indices_;
};

} // namespace rnicsim::verbs
