#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The transport's counters, as those of the vport and of the physical port. They cannot be cleared.
class PortCounters final : public CommandSet {
public:
    explicit PortCounters(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override;
    void clear() override {}

private:
    void query_vport(Message& message) const;
    void read_group(Message& message) const;

    Hca& hca_;
};

} // namespace rnicsim::interfaces::hca::ethernet
