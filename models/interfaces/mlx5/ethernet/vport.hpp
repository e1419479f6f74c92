#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The function's own view of the port. Its MTU, address lists and promiscuity are notes for the manager of an
/// embedded switch; there is none, so the port and the flow tables alone decide what is received.
class Vport final : public CommandSet {
public:
    explicit Vport(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override;
    void clear() override;

private:
    using List = std::vector<std::uint8_t>; ///< as in the commands

    void query(Message& message) const;
    void modify(Message& message);
    void query_state(Message& message) const;

    Hca& hca_;
    std::uint32_t mtu_ = 0; ///< 0: the port's
    std::uint32_t promiscuity_ = 0;
    std::array<List, 3> lists_; ///< unicast, multicast, VLANs
};

} // namespace rnicsim::interfaces::hca::ethernet
