#pragma once

#include <rnicsim/interfaces/mailbox/mailbox_format.hpp>
#include <rnicsim/interfaces/pvrdma/qp_names.hpp>

namespace rnicsim::interfaces {

/// PVRDMA's shared region, capabilities, commands, replies and event rings.
class PvrdmaMailbox : public MailboxFormat {
public:
    PvrdmaMailbox(std::uint32_t version, const QpNames& names) : version_(version), names_(names) {}

    std::uint32_t version() const override { return version_; }
    std::size_t shared_region_size() const override;
    SharedRegion decode_shared_region(ConstBytes region) override;
    std::vector<std::uint8_t> encode_capabilities(const Capabilities& capabilities) const override;
    std::size_t command_size() const override;
    Command decode_command(ConstBytes slot) const override;
    EncodedReply encode_reply(ConstBytes slot, const Reply& reply) const override;

    std::unique_ptr<adapter::EventCodec> open_event_ring(const RingSpec& spec, PageList pages) const override;

private:
    std::uint64_t frame_number(std::uint64_t field) const;

    std::uint32_t version_;
    const QpNames& names_;
    std::uint64_t kernel_doorbell_frame_ = 0;
};

} // namespace rnicsim::interfaces
