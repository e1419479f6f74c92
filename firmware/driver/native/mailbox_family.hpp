#pragma once

#include <rnicsim/driver/family.hpp>

#include <unordered_map>

namespace rnicsim::driver {

/// An object made before a restart may outlive the one that has its handle now.
template <typename Handle, typename Object>
void unlist(std::unordered_map<Handle, Object*>& table, Handle handle, const Object* object) {
    if (const auto entry = table.find(handle); entry != table.end() && entry->second == object) table.erase(entry);
}

/// The control half of a family that uses the native shared region, command mailbox and event rings.
class MailboxFamily : public Family {
public:
    explicit MailboxFamily(const FamilyContext& context) : context_(context) {}

    EventRing make_event_ring(std::uint32_t stride) override;
    void write_shared_region(Bytes region, const ControlMemory& memory) override;
    Capabilities read_capabilities(ConstBytes region) override;
    Delivery encode_command(const Command& command, Bytes slot) override;
    Reply decode_reply(const Command& command, ConstBytes slot) override;

    const FamilyContext& context() const { return context_; }

private:
    FamilyContext context_;
};

} // namespace rnicsim::driver
