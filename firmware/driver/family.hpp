/// The driver's side of a host interface: the counterpart of a codec in models/interfaces.
#pragma once

#include <rnicsim/abi/commands.hpp>
#include <rnicsim/driver/memory.hpp>

#include <memory>

namespace rnicsim::driver {

class PciFunction;

/// Throws a DriverError, so that no ring is sized by a value which the adapter would refuse.
void require_within(std::uint32_t value, std::uint32_t limit, const std::string& what);

/// A ring's pages and their directory.
struct RingMemory {
    RingMemory(Machine& machine, std::size_t size) : buffer(machine, size), tables(machine, buffer.pages()) {}
    std::uint8_t* at(std::size_t offset) const { return &buffer.bytes()[offset]; }

    HostBuffer buffer;
    PageTables tables;
};

/// The async ring or the CQ notification ring: a first page with the indices, then the slots.
struct EventRing {
    EventRing(Machine& machine, std::uint32_t stride, std::uint32_t slots, std::uint32_t pages,
              std::uint32_t indices_offset, std::uint64_t index_modulus);
    /// Takes the next entry, if there is one.
    bool take(Bytes entry);

    RingMemory memory;
    RingSpec spec; ///< its record is the producer index, then the consumer index
    std::uint64_t index_modulus;
};

/// What bring-up hands to the device.
struct ControlMemory {
    BusAddress command_slot{};
    BusAddress reply_slot{};
    RingSpec async_ring;
    RingSpec notification_ring;
};

/// In all three kinds of ring, the constructor fills its part of the creating command, and may round sizes up.
/// A post takes all of its requests or none, and rings the doorbell once.
class QpRings {
public:
    virtual ~QpRings() = default;
    virtual void created(const Reply& reply) = 0;
    virtual Error post_send(std::span<const SendRequest> requests) = 0;
    virtual Error post_receive(std::span<const ReceiveRequest> requests) = 0;
    /// The QP is in RESET, and its CQs hold nothing of it.
    virtual void reset() = 0;
};

class SrqRing {
public:
    virtual ~SrqRing() = default;
    virtual void created(SrqHandle srq) = 0;
    virtual Error post(std::span<const ReceiveRequest> requests) = 0;
};

class CqRing {
public:
    virtual ~CqRing() = default;
    virtual void created(CqHandle cq) = 0;
    virtual std::size_t poll(std::span<Completion> out) = 0;
    /// False if a poll would find nothing.
    virtual bool may_have_entry() const { return true; }
    virtual void arm(bool solicited_only) = 0;
    /// A poll comes next, and may take the arming with it.
    virtual void arm_before_poll() { arm(false); }
    /// The device has moved from `old`, which has been polled empty, to this ring.
    virtual void continue_from(CqRing& /*old*/) {}
};

using AddressBook = std::vector<std::pair<AhHandle, AddressVector>>;

class Family {
public:
    virtual ~Family() = default;

    virtual std::string_view name() const = 0;

    virtual EventRing make_event_ring(std::uint32_t stride) = 0;
    virtual void write_shared_region(Bytes region, const ControlMemory& memory) = 0;
    virtual Capabilities read_capabilities(ConstBytes region) = 0;
    virtual GidType default_gid_type() const { return GidType::roce_v2; }

    enum class Delivery : std::uint8_t { unsupported, silent, interrupts };
    /// Says how the device will answer, or that this interface cannot express the command.
    virtual Delivery encode_command(const Command& command, Bytes slot) = 0;
    virtual Reply decode_reply(const Command& command, ConstBytes slot) = 0;

    /// Where descriptors name an address by its handle, the handles that exist; otherwise null.
    virtual AddressBook* address_book() { return nullptr; }

    virtual std::unique_ptr<CqRing> make_cq(std::uint32_t entries, RingSpec& spec) = 0;
    virtual std::unique_ptr<SrqRing> make_srq(command::CreateSrq& command) = 0;
    virtual std::unique_ptr<QpRings> make_qp(command::CreateQp& command) = 0;
};

/// The driver's only doorbell page is the first of the doorbell BAR.
struct FamilyContext {
    Machine& machine;
    BusAddress doorbell_page;
    std::uint32_t version;
};

using FamilyFactory = std::unique_ptr<Family> (*)(const FamilyContext& context);
/// Null if no family claims the function.
FamilyFactory family_for(const PciFunction& function);

} // namespace rnicsim::driver
