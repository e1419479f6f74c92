#include <rnicsim/driver/native/mailbox_family.hpp>

#include <rnicsim/abi/native.hpp>

namespace rnicsim::driver {

EventRing MailboxFamily::make_event_ring(std::uint32_t stride) {
    constexpr std::uint32_t slots = 1024;
    return {context_.machine,     stride, slots, static_cast<std::uint32_t>(1 + slots * stride / page_size), 0,
            native::index_modulus};
}

void MailboxFamily::write_shared_region(Bytes region, const ControlMemory& memory) {
    store(region.data(), native::SharedRegion{.command_slot = memory.command_slot,
                                              .reply_slot = memory.reply_slot,
                                              .async_ring = memory.async_ring,
                                              .notification_ring = memory.notification_ring});
}

Capabilities MailboxFamily::read_capabilities(ConstBytes region) {
    return load<Capabilities>(&region[sizeof(native::SharedRegion)]);
}

// Reading ERR already waits for the reply, so no interrupt is asked for.
Family::Delivery MailboxFamily::encode_command(const Command& command, Bytes slot) {
    store(slot.data(), native::CommandHeader{native::code_of(command)});
    std::visit([&](const auto& body) { store(&slot[sizeof(native::CommandHeader)], body); }, command);
    return Delivery::silent;
}

Reply MailboxFamily::decode_reply(const Command& /*command*/, ConstBytes slot) { return load<Reply>(slot.data()); }

} // namespace rnicsim::driver
