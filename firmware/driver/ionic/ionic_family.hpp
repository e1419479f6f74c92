#pragma once

#include <rnicsim/abi/ionic.hpp>
#include <rnicsim/driver/native/mailbox_family.hpp>

#include <map>
#include <unordered_map>

namespace rnicsim::driver {

/// Drives the adapter as rdma-core's provider does: with work queues in controller memory and express doorbells, as
/// far as the adapter has them.
class IonicFamily final : public MailboxFamily {
public:
    /// A part of the controller memory, which is free again when the last pointer to it has gone.
    struct Extent {
        std::uint32_t offset = 0;
        std::uint64_t size = 0;
        BusAddress address{};
    };

    using MailboxFamily::MailboxFamily;

    std::string_view name() const override { return "ionic"; }
    Capabilities read_capabilities(ConstBytes region) override;
    AddressBook* address_book() override { return &addresses_; }
    std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) override;
    std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) override;
    std::unique_ptr<QpRings> make_qp(command::CreateQp& command) override;

    const ionic::Identity& identity() const { return identity_; }
    /// Moves the ring to the controller memory. Null if there is no room.
    std::shared_ptr<Extent> place(RingSpec& ring, bool express);

private:
    class WorkRing;
    class Qp;
    class Cq;

    void ring(ionic::QueueType type, const ionic::Doorbell& doorbell) const;

    ionic::Identity identity_;
    AddressBook addresses_;
    std::map<std::uint32_t, std::weak_ptr<Extent>> extents_; ///< by offset
    std::unordered_map<QpNumber, Qp*> qps_;
};

} // namespace rnicsim::driver
