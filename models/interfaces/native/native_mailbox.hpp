#pragma once

#include <rnicsim/interfaces/mailbox/mailbox_format.hpp>

namespace rnicsim::interfaces {

/// The native shared region, command mailbox and event rings.
class NativeMailbox : public MailboxFormat {
public:
    std::uint32_t version() const override;
    std::size_t shared_region_size() const override;
    SharedRegion decode_shared_region(ConstBytes region) override;
    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override;
    std::size_t command_size() const override;
    Command decode_command(ConstBytes slot) const override;
    EncodedReply encode_reply(ConstBytes slot, const Reply& reply) const override;
    std::unique_ptr<adapter::EventCodec> open_event_ring(const RingSpec& spec, PageList pages) const override;
};

} // namespace rnicsim::interfaces
