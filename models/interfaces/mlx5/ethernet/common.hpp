/// What the Ethernet commands share.
#pragma once

#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/device/handle_table.hpp>
#include <rnicsim/interfaces/mlx5/control/hca.hpp>
#include <rnicsim/roce/frame_port.hpp>

namespace rnicsim::interfaces::hca::ethernet {

enum class Number : std::uint32_t {};

/// The objects of one kind, with numbers from 1 to below 2 to the power of `log_limit`. A Record counts its `users`.
template <typename Record>
class Objects {
public:
    Objects(std::string_view kind, std::uint32_t log_limit) : table_(kind), limit_(1U << log_limit) {}

    /// Refuses if there is no room.
    std::uint32_t add(Record record) {
        const Number number = table_.next(limit_);
        table_.add(std::move(record));
        return raw(number);
    }
    /// Refuses one that does not exist, like the next.
    Record& at(std::uint32_t number) { return table_.at(Number{number}); }
    /// Also refuses one that is in use.
    Record remove(std::uint32_t number) {
        device::require_unused(at(number).users, "object-in-use", table_.kind(), number);
        Record record = std::move(at(number));
        table_.remove(Number{number});
        return record;
    }
    void clear() { table_ = device::HandleTable<Number, Record>(table_.kind()); }
    std::size_t size() const { return table_.size(); }

private:
    device::HandleTable<Number, Record> table_;
    std::uint32_t limit_;
};

/// Null with a backend that carries no Ethernet frames.
inline roce::FramePort* find_frame_port(const Hca& hca) { return hca.firmware.tables().transport().frame_port(); }

inline roce::FramePort& frame_port(const Hca& hca) {
    roce::FramePort* port = find_frame_port(hca);
    if (port == nullptr) refuse(Error::unsupported, "feature-not-offered", "this backend carries no Ethernet frames");
    return *port;
}

template <typename Value>
void set_control(const Hca& hca, Value roce::PortControls::*control, std::type_identity_t<Value> value) {
    roce::PortControls controls = frame_port(hca).controls();
    controls.*control = value;
    frame_port(hca).set_controls(controls);
}

inline PortAttributes port_attributes(const Hca& hca) { return hca.execute(command::QueryPort{}).port; }

inline void require_own_vport(const Message& message) { message.require_zero({0x40, 1}, "other vports"); }

/// For an access register.
inline void require_first_port(Message& message) {
    const std::uint32_t port = message.get({0x8, 8});
    require(port == 1, "port-number", "there is no port {}", port);
}

inline void require_known_bits(std::uint64_t bits, std::uint64_t known, std::string_view what) {
    require((bits & ~known) == 0, "feature-not-offered", "this adapter does not offer the bits {:#x} of {}",
            bits & ~known, what);
}

inline constexpr std::uint32_t fcs_bytes = 4;

} // namespace rnicsim::interfaces::hca::ethernet
