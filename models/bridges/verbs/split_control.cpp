#include <rnicsim/verbs/split_control.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::verbs {

std::vector<Sge> SplitControl::for_ethernet(std::span<const Sge> sges) const {
    std::vector<Sge> translated(sges.begin(), sges.end());
    for (Sge& sge : translated) {
        const auto found = ethernet_keys_.find(sge.key);
        sge.key = found != ethernet_keys_.end() ? found->second : MemoryKey{};
    }
    return translated;
}

Capabilities SplitControl::limit(const Capabilities& wanted) {
    Capabilities offered = rdma_.limit(ethernet_.limit(wanted));
    offered.features |= wanted.features & features::raw_packet;
    return offered;
}

PortAttributes SplitControl::query_port() const {
    PortAttributes port = rdma_.query_port();
    const PortAttributes simulated = ethernet_.query_port();
    port.bits_per_second = simulated.bits_per_second;
    port.active &= simulated.active;
    return port;
}

// The driver does not say what a key is for.
roce::Outcome<MemoryKey> SplitControl::create_key(MrHandle mr, const roce::KeySpec& spec, roce::Verdict& flaw) {
    const roce::Outcome<MemoryKey> simulated = ethernet_.create_key(mr, spec, flaw);
    if (simulated.error != Error::none) return simulated;
    device::program_or_undo(
        [&] {
            const roce::Outcome<MemoryKey> real = rdma_.create_key(mr, spec, flaw);
            device::require_done(real.error);
            keys_[mr] = real.value;
            ethernet_keys_[real.value] = simulated.value;
        },
        [&] { ethernet_.destroy_region(mr); });
    return {Error::none, keys_.at(mr)};
}

Error SplitControl::destroy_region(MrHandle mr) {
    ethernet_keys_.erase(keys_.extract(mr).mapped());
    ethernet_.destroy_region(mr);
    return rdma_.destroy_region(mr);
}

roce::Outcome<QpNumber> SplitControl::create_qp(const roce::QpSpec& spec) {
    if (spec.type != QpType::raw_packet) return rdma_.create_qp(spec);
    // A QP that is never used keeps any other from getting the same number.
    const roce::Outcome<QpNumber> number =
        rdma_.create_qp({.handle = spec.handle, .type = QpType::ud, .pd = spec.pd, .capacity = {1, 1}});
    if (number.error != Error::none) return number;
    const Error error = ethernet_.create_qp(spec).error;
    if (error == Error::none) {
        frame_qps_.insert(spec.handle);
    } else {
        rdma_.destroy_qp(spec.handle);
    }
    return {error, number.value};
}

void SplitControl::destroy_qp(QpHandle qp) {
    if (frame_qps_.erase(qp) != 0) ethernet_.destroy_qp(qp);
    rdma_.destroy_qp(qp);
}

} // namespace rnicsim::verbs
