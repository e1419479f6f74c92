#pragma once

#include <rnicsim/verbs/shared_port.hpp>

namespace rnicsim::verbs {

/// One driver's GID table, and the real paths that start from it.
class GidTable {
public:
    explicit GidTable(SharedPort& port) : port_(port) {}

    /// An empty entry unbinds the index.
    void set(std::uint32_t index, const std::optional<GidEntry>& entry);
    /// Of that type, if there is a choice. Null if the driver has not bound the GID.
    const GidEntry* find(const Gid& gid, GidType type) const;

    /// Both throw a device::Refusal.
    const GidEntry& source_of(const AddressVector& vector) const;
    ibv_ah_attr real_path(const AddressVector& vector) const;
    /// From the port to itself.
    ibv_ah_attr loopback_path() const;

private:
    const ibv_gid_entry& stand_in_for(const Gid& gid, GidType type) const;
    ibv_ah_attr path_between(const ibv_gid_entry& source, const Gid& destination, const AddressVector& vector) const;

    SharedPort& port_;
    std::map<std::uint32_t, GidEntry> entries_;
};

} // namespace rnicsim::verbs
