#pragma once

#include <rnicsim/driver/family.hpp>

namespace rnicsim::driver {

/// The control half of the PVRDMA family: its shared region, commands and event rings.
class PvrdmaControl : public Family {
public:
    explicit PvrdmaControl(const FamilyContext& context) : context_(context) {}

    EventRing make_event_ring(std::uint32_t stride) override;
    void write_shared_region(Bytes region, const ControlMemory& memory) override;
    Capabilities read_capabilities(ConstBytes region) override;
    GidType default_gid_type() const override { return gid_type_; }
    /// A QP's two rings must share one directory: the state page, the send queue's pages, then the receive queue's.
    Delivery encode_command(const Command& command, Bytes slot) override;
    Reply decode_reply(const Command& command, ConstBytes slot) override;

    const FamilyContext& context() const { return context_; }

private:
    FamilyContext context_;
    GidType gid_type_ = GidType::roce_v2;
};

} // namespace rnicsim::driver
