#pragma once

#include <rnicsim/fabric/fabric.hpp>

namespace rnicsim::split {

/// Says which rank simulates each host and switch. A rank has consecutive hosts, and whole leaves if there are enough.
class Partition {
public:
    /// There are no fewer hosts than ranks.
    Partition(const Fabric::Parameters& fabric, std::size_t ranks) : hosts_(fabric.hosts), ranks_(ranks) {
        if (fabric.topology == "leaf-spine" && divide_rounding_up(hosts_, fabric.hosts_per_leaf) >= ranks)
            hosts_per_group_ = fabric.hosts_per_leaf;
    }

    /// Of the rank after the last, the number of hosts.
    std::size_t first_host_of(std::size_t rank) const {
        return std::min(hosts_, divide_rounding_up(rank * groups(), ranks_) * hosts_per_group_);
    }
    std::size_t rank_of(const Fabric::Place& place) const {
        return place.is_spine ? place.number % ranks_ : place.number / hosts_per_group_ * ranks_ / groups();
    }

private:
    std::size_t groups() const { return divide_rounding_up(hosts_, hosts_per_group_); }

    std::size_t hosts_;
    std::size_t ranks_;
    std::size_t hosts_per_group_ = 1;
};

} // namespace rnicsim::split
