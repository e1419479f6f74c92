/// The commands of the core and of RDMA, a file for each set.
#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/interfaces/mlx5/control/hca.hpp>
#include <rnicsim/interfaces/mlx5/control/ports.hpp>

namespace rnicsim::interfaces::hca {

/// What the adapter is and offers.
std::unique_ptr<CommandSet> make_identity_commands(Hca& hca);
/// UARs, PDs and XRC domains.
std::unique_ptr<CommandSet> make_domain_commands(Hca& hca);
std::unique_ptr<CommandSet> make_eq_commands(Hca& hca, EventQueuesIf& eqs, std::uint32_t vectors);
std::unique_ptr<CommandSet> make_key_commands(Hca& hca);
std::unique_ptr<CommandSet> make_cq_commands(Hca& hca, const EventQueuesIf& eqs, adapter::CqBlock& cqs);
std::unique_ptr<CommandSet> make_srq_commands(Hca& hca);
std::unique_ptr<CommandSet> make_qp_commands(Hca& hca);
/// The RoCE address table and the P_Keys.
std::unique_ptr<CommandSet> make_address_commands(Hca& hca);

/// For a row of a CommandTable.
template <typename Set>
Handler handler(Set* set, auto member) {
    return std::bind_front(member, set);
}

} // namespace rnicsim::interfaces::hca
