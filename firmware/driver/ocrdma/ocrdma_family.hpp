#pragma once

#include <rnicsim/driver/native/mailbox_family.hpp>

#include <set>
#include <unordered_map>

namespace rnicsim::driver {

/// Drives the adapter as rdma-core's provider does: a doorbell for each request and each fruitful poll, and inline
/// requests pushed.
class OcrdmaFamily final : public MailboxFamily {
public:
    using MailboxFamily::MailboxFamily;

    std::string_view name() const override { return "ocrdma"; }
    AddressBook* address_book() override { return &addresses_; }
    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;

private:
    class ReceiveRing;
    class Qp;
    class Srq;
    class Cq;

    void ring(std::uint32_t doorbell, std::uint32_t word) const;
    std::uint32_t reserve_push_slot();

    AddressBook addresses_;
    std::set<std::uint32_t> push_slots_;
    std::unordered_map<QpNumber, Qp*> qps_;
    std::unordered_map<SrqHandle, Srq*> srqs_;
};

} // namespace rnicsim::driver
