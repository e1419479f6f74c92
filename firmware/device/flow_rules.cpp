#include <rnicsim/device/flow_rules.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply FlowRules::run(const command::CreateFlow& command) {
    constexpr std::uint32_t most_flows = 4096;
    require_feature(limits_, features::raw_packet, "flow steering");
    const FlowTargets& targets = command.rule.targets;
    require(targets.count >= 1 && targets.count <= FlowTargets::most_qps && (targets.hashed & ~hash_fields::all) == 0,
            "command-field", "a rule cannot spread frames over {} QPs by the fields {:#x}", targets.count,
            targets.hashed);
    for (const QpHandle qp : targets.used()) {
        require(qps_.type_of(qp) == QpType::raw_packet, "command-field", "QP {} is no raw packet QP", raw(qp));
    }
    const FlowHandle flow = flows_.next(most_flows);
    require_done(transport_.create_flow(flow, command.rule));
    for (const QpHandle qp : targets.used()) qps_.count_flow(qp, +1);
    flows_.add(targets);
    return {.handle = raw(flow)};
}

Reply FlowRules::run(const command::DestroyFlow& command) {
    for (const QpHandle qp : flows_.at(command.flow).used()) qps_.count_flow(qp, -1);
    transport_.destroy_flow(command.flow);
    flows_.remove(command.flow);
    return {};
}

void FlowRules::clear() {
    for (const FlowHandle handle : flows_.handles()) run(command::DestroyFlow{handle});
}

} // namespace rnicsim::device
