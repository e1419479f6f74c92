#include <rnicsim/interfaces/mlx5/ethernet/ethernet_commands.hpp>

#include <rnicsim/interfaces/mlx5/ethernet/flow_counters.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/flow_tables.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/port_counters.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/port_registers.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/vport.hpp>

namespace rnicsim::interfaces::hca {
namespace {

template <typename Set>
Set& append_ethernet_set(CommandSets& sets, auto&... neighbours) {
    return static_cast<Set&>(*sets.emplace_back(std::make_unique<Set>(neighbours...)));
}

} // namespace

CommandSets make_ethernet_commands(Hca& hca) {
    using namespace ethernet;
    CommandSets sets;
    append_ethernet_set<PortRegisters>(sets, hca);
    append_ethernet_set<Vport>(sets, hca);
    append_ethernet_set<PortCounters>(sets, hca);
    auto& counters = append_ethernet_set<QueueCounters>(sets, hca);
    auto& domains = append_ethernet_set<TransportDomains>(sets);
    auto& queues = append_ethernet_set<FrameQueues>(sets, hca, domains, counters);
    auto& interfaces = append_ethernet_set<ReceiveInterfaces>(sets, domains, queues);
    append_ethernet_set<FlowCounters>(sets);
    append_ethernet_set<FlowTables>(sets, hca, queues, interfaces);
    return sets;
}

} // namespace rnicsim::interfaces::hca
