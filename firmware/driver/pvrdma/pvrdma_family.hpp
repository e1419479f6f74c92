#pragma once

#include <rnicsim/driver/family.hpp>

namespace rnicsim::driver {

class PvrdmaFamily final : public Family {
public:
    explicit PvrdmaFamily(const FamilyContext& context) : context_(context) {}

    std::string_view name() const override { return "pvrdma"; }
    EventRing make_event_ring(std::uint32_t stride) override;
    void write_shared_region(Bytes region, const ControlMemory& memory) override;
    Capabilities read_capabilities(ConstBytes region) override;
    GidType default_gid_type() const override { return gid_type_; }
    /// A QP's two rings must share one directory: the state page, the send queue's pages, then the receive queue's.
    Delivery encode_command(const Command& command, Bytes slot) override;
    Reply decode_reply(const Command& command, ConstBytes slot) override;

    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;

private:
    FamilyContext context_;
    GidType gid_type_ = GidType::roce_v2;
};

} // namespace rnicsim::driver
