/// What the RoCE engine's pipelines have in common.
#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/adapter/packet_probes.hpp>
#include <rnicsim/adapter/roce_parameters.hpp>

namespace rnicsim::adapter {

/// The order of the RoCE engine's stages. Transmission is last, so that all that happens at one instant shares one
/// pass, and one ACK.
namespace roce_stage {
inline constexpr StageOrder arrival{1};
inline constexpr StageOrder operation_done{2};
inline constexpr StageOrder receive{3};
inline constexpr StageOrder transmit{4};
inline constexpr StageOrder time_out{5};
} // namespace roce_stage

/// Starts a fill for each missing translation of the range, and counts them. An entry covers `span` bytes.
template <typename Filled>
std::uint32_t miss_translations(CacheIf& cache, std::uint64_t span, BusAddress address, std::size_t size,
                                const Filled& filled) {
    const int shift = std::countr_zero(span);
    std::uint32_t misses = 0;
    for (std::uint64_t key = raw(address) >> shift; key <= (raw(address) + size - 1) >> shift; ++key) {
        if (cache.holds(key)) [[likely]]
            continue;
        cache.fill(filled);
        ++misses;
    }
    return misses;
}

/// The QP's process has ended, so it falls silent, as it will when it is destroyed.
inline void abandon(roce::Transport& transport, QpHandle qp) {
    transport.modify_qp(qp, qp_mask::state, {.state = QpState::error});
}

/// For `lt`, whose DMA takes no turns: keeps payloads to the rates of the host's PCI Express link and memory.
class HostPacer {
public:
    HostPacer(Module& owner, const RoceParameters& parameters)
        : owner_(owner), pcie_rate_(parameters.pcie_rate.value_or(BitRate{})),
          memory_rate_(parameters.memory_rate.value_or(BitRate{})) {
        if (parameters.memory_rate) memory_.emplace(owner, "memory");
        if (!parameters.pcie_rate) return;
        reads_.emplace(owner, "dma_reads");
        writes_.emplace(owner, "dma_writes");
    }

    bool active() const { return memory_ || reads_; }
    /// Each returns when `bytes`, due at `at`, will have passed.
    Time read(Time at, std::size_t bytes) { return pass(reads_, at, bytes); }
    Time write(Time at, std::size_t bytes) { return pass(writes_, at, bytes); }

private:
    [[gnu::cold]] Time pass(std::optional<Resource>& direction, Time at, std::size_t bytes) {
        if (direction) at = direction->occupy(at, pcie_rate_.time_for(bytes));
        // The two ways come out of time order, so each takes its turn as it is asked for.
        return memory_ ? std::max(at, memory_->occupy(owner_.now(), memory_rate_.time_for(bytes))) : at;
    }

    const Module& owner_;
    BitRate pcie_rate_;
    BitRate memory_rate_;
    std::optional<Resource> reads_;
    std::optional<Resource> writes_;
    std::optional<Resource> memory_;
};

} // namespace rnicsim::adapter
