#pragma once

#include <rnicsim/interfaces/codec_parts.hpp>

namespace rnicsim::interfaces {

/// The addresses that a datagram's descriptor can name by a handle.
class AddressTable {
public:
    void set(AhHandle handle, const command::CreateAddress* entry) {
        if (raw(handle) >= entries_.size()) entries_.resize(raw(handle) + 1);
        entries_[raw(handle)] = entry != nullptr ? std::optional(*entry) : std::nullopt;
    }

    const AddressVector& at(std::uint32_t handle, ContextHandle user) const {
        if (handle < entries_.size()) {
            if (const auto& entry = entries_[handle]; entry && entry->context == user) return entry->vector;
        }
        device::refuse(Error::invalid, "unknown-handle", "the QP's context has no address handle {}", handle);
    }

private:
    std::vector<std::optional<command::CreateAddress>> entries_;
};

} // namespace rnicsim::interfaces
