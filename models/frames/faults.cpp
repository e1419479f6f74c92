#include <rnicsim/frames/faults.hpp>
#include <rnicsim/roce/packet.hpp>

#include <algorithm>

namespace rnicsim::net {
namespace {

bool rule_matches(const FaultRule& rule, ConstBytes frame, Time at) {
    if (at < rule.from || at >= rule.until) return false;
    if (rule.kind && *rule.kind != frame_kind_of(frame)) return false;
    if (!rule.qp && !rule.psn) return true;
    roce::Packet packet;
    if (roce::parse_headers(frame, packet) != roce::FrameFault::none) return false;
    return (!rule.qp || *rule.qp == raw(packet.destination_qp)) && (!rule.psn || *rule.psn == packet.psn.value());
}

} // namespace

const FaultRule* FaultInjector::judge(ConstBytes frame, Time at) {
    if (is_flow_control(frame)) return nullptr;
    const FaultRule* verdict = nullptr;
    for (ActiveRule& active : rules_) {
        const FaultRule& rule = active.rule;
        if (!rule_matches(rule, frame, at) || ++active.matches < rule.nth) continue;
        if (verdict != nullptr || active.hits == rule.count || !random_.chance(rule.probability)) continue;
        ++active.hits;
        verdict = &rule;
    }
    return verdict;
}

bool FaultInjector::has_hit(std::size_t id) const {
    return std::ranges::any_of(rules_,
                               [id](const ActiveRule& active) { return active.rule.id == id && active.hits != 0; });
}

void FaultInjector::flip_a_bit(Bytes frame) {
    // The MAC addresses and the EtherType are spared: only the FCS covers them, and frames here have none.
    const std::size_t first = frame.size() > shortest_frame ? shortest_frame : 0;
    frame[first + random_.below(frame.size() - first)] ^= 1U << random_.below(8);
}

} // namespace rnicsim::net
