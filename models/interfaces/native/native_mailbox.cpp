#include <rnicsim/interfaces/native/native_mailbox.hpp>

#include <rnicsim/abi/native.hpp>

namespace rnicsim::interfaces {
namespace {

template <typename Alternative>
Command load_command(const Alternative& /*kind*/, const std::uint8_t* body) {
    static_assert(sizeof(native::CommandHeader) + sizeof(Alternative) <= native::command_slot_size);
    return load<Alternative>(body);
}

} // namespace

std::uint32_t NativeMailbox::version() const { return native::version; }
std::size_t NativeMailbox::shared_region_size() const { return sizeof(native::SharedRegion); }
std::size_t NativeMailbox::command_size() const { return native::command_slot_size; }

SharedRegion NativeMailbox::decode_shared_region(ConstBytes region) {
    const auto fields = load<native::SharedRegion>(region.data());
    require(fields.driver_version == native::version, "driver-version",
            "the driver is for version {}, and the device is version {}", fields.driver_version, native::version);
    return {fields.command_slot, fields.reply_slot, fields.async_ring, fields.notification_ring};
}

std::vector<std::uint8_t> NativeMailbox::encode_capabilities(const Capabilities& capabilities) const {
    std::vector<std::uint8_t> bytes;
    append_bytes(bytes, capabilities);
    return bytes;
}

Command NativeMailbox::decode_command(ConstBytes slot) const {
    const auto header = load<native::CommandHeader>(slot.data());
    const auto* row = std::ranges::find(native::command_codes, header.code, &native::CommandCode::code);
    require(row != native::command_codes.end(), "command-unknown", "{} is no command's code", header.code);
    return std::visit([&](const auto& kind) { return load_command(kind, &slot[sizeof(header)]); }, row->kind);
}

EncodedReply NativeMailbox::encode_reply(ConstBytes slot, const Reply& reply) const {
    EncodedReply encoded;
    append_bytes(encoded.bytes, reply);
    // The padding at its end would carry bytes of the simulator's stack to the driver.
    std::fill(encoded.bytes.begin() + offsetof(Reply, srq) + sizeof reply.srq, encoded.bytes.end(), 0);
    encoded.interrupt = reply.error == Error::none &&
                        (load<native::CommandHeader>(slot.data()).flags & native::CommandHeader::wants_interrupt) != 0;
    return encoded;
}

std::unique_ptr<adapter::EventCodec> NativeMailbox::open_event_ring(const RingSpec& spec, PageList pages) const {
    require_binary_size(spec);
    RingLayout layout(spec, std::move(pages), native::index_modulus);
    layout.producer_index = spec.record;
    layout.consumer_index = spec.record + sizeof(std::uint32_t);
    return std::make_unique<adapter::EventCodec>(std::move(layout));
}

} // namespace rnicsim::interfaces
