#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>

namespace rnicsim::interfaces {

/// The control half of a host interface that uses the native shared region, command mailbox and event rings.
class MailboxInterface : public adapter::HostInterface {
public:
    std::uint32_t version() const override;
    std::size_t shared_region_size() const override;
    adapter::SharedRegion decode_shared_region(ConstBytes region) override;
    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override;
    std::size_t command_size() const override;
    Command decode_command(ConstBytes slot) const override;
    adapter::EncodedReply encode_reply(ConstBytes slot, const Reply& reply) const override;
    std::unique_ptr<adapter::RingCodec> open_event_ring(const RingSpec& spec, PageList pages) const override;
};

} // namespace rnicsim::interfaces
