#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/pcie/link.hpp>
#include <rnicsim/scenario/node_parameters.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim {

/// Times bare DMA as pcie-bench does: one host, its link, and an adapter that has nothing but its DMA engine.
class DmaBenchmark : public Module {
public:
    struct Options {
        bool writes = false;
        bool latency = false;
        std::vector<std::uint64_t> sizes;
        std::uint64_t window = 8 * KiB; ///< the memory that the transfers go through, each from the start of a line
        bool random = false;            ///< else one after the other
        std::uint64_t iterations = 1;
        std::uint64_t depth = 1; ///< transfers under way at once
    };

    /// Throws InputError.
    DmaBenchmark(const sc_core::sc_module_name& name, const NodeParameters& node, Options options);

    bool finished() const { return results_.rows.size() == options_.sizes.size(); }
    /// A row for each size that has been measured.
    const Table& results() const { return results_; }

private:
    struct BareAdapter : Module {
        BareAdapter(const sc_core::sc_module_name& name, const NodeParameters& node);
        adapter::DmaEngine dma;
        adapter::DmaPort port{"benchmark"};
    };
    /// Transfers of one size, from an idle link to an idle link.
    struct Pass {
        std::uint64_t size = 0;
        std::uint64_t count = 0;
        bool warms_up = false;
        std::uint64_t issued = 0;
        std::uint64_t done = 0;
        Time start{}; ///< of the latest transfer, or of the steady state
        std::vector<Duration> latencies{};
    };

    void begin_pass(bool warms_up);
    void issue();
    void note_done();
    void record_result();

    host::Host host_;
    pcie::Link link_;
    BareAdapter adapter_;
    Options options_;
    Random random_;
    Buffer data_;
    bool needs_warming_ = false; ///< before each size, so that none depends on the one before
    Pass pass_;
    Table results_;
    Timer issuer_{[this] { issue(); }};
};

} // namespace rnicsim
