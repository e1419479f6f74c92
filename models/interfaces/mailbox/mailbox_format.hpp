#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>

namespace rnicsim::interfaces {

/// What the driver has put in the shared region.
struct SharedRegion {
    BusAddress command_slot{};
    BusAddress reply_slot{};
    RingSpec async_ring;
    RingSpec notification_ring;
};

struct EncodedReply {
    std::vector<std::uint8_t> bytes; ///< none if the driver expects no answer
    bool interrupt = false;
};

/// The bytes of a control plane that has a shared region, one command slot and two event rings. Every function that
/// reads the driver's bytes may throw a device::Refusal.
class MailboxFormat {
public:
    virtual ~MailboxFormat() = default;

    virtual std::uint32_t version() const = 0;

    /// The driver's part of the shared region; the capabilities follow it.
    virtual std::size_t shared_region_size() const = 0;
    virtual SharedRegion decode_shared_region(ConstBytes region) = 0;
    virtual std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const = 0;

    virtual std::size_t command_size() const = 0;
    virtual Command decode_command(ConstBytes slot) const = 0;
    /// `slot` holds the command as the driver wrote it, which may be one that did not decode.
    virtual EncodedReply encode_reply(ConstBytes slot, const Reply& reply) const = 0;

    /// Opens the async ring or the CQ notification ring, whose stride has been checked.
    virtual std::unique_ptr<adapter::EventCodec> open_event_ring(const RingSpec& spec, PageList pages) const = 0;
};

} // namespace rnicsim::interfaces
