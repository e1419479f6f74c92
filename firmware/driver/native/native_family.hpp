#pragma once

#include <rnicsim/driver/native/mailbox_family.hpp>

#include <unordered_map>

namespace rnicsim::driver {

class NativeFamily final : public MailboxFamily {
public:
    using MailboxFamily::MailboxFamily;

    std::string_view name() const override { return "native"; }
    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;

private:
    class ReceiveRing;
    class Qp;
    class Srq;
    class Cq;

    // Only completions free slots, so a CQ must find the rings that its entries name.
    std::unordered_map<QpHandle, Qp*> qps_;
    std::unordered_map<SrqHandle, Srq*> srqs_;
};

} // namespace rnicsim::driver
