#pragma once

#include <rnicsim/driver/pvrdma/pvrdma_control.hpp>

namespace rnicsim::driver {

/// Drives PVRDMA's work queues and CQs as rdma-core's provider does.
class PvrdmaFamily final : public PvrdmaControl {
public:
    using PvrdmaControl::PvrdmaControl;

    std::string_view name() const override { return "pvrdma"; }
    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;
};

} // namespace rnicsim::driver
