#include <rnicsim/interfaces/mlx5/ethernet/port_registers.hpp>

#include <rnicsim/roce/transport.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

constexpr std::uint32_t least_mtu = 64;
constexpr std::uint32_t largest_mtu = roce::max_frame_bytes + fcs_bytes;

namespace paos {
constexpr Field admin_status{0x14, 4, "admin_status"};
constexpr Field oper_status{0x1c, 4, "oper_status"};
constexpr Field sets_admin_status{0x20, 1};
constexpr Field sets_events{0x21, 1};
constexpr std::uint32_t up = 1;
constexpr std::uint32_t down = 2;
} // namespace paos

namespace pmtu {
constexpr Field largest{0x20, 16};
constexpr Field admin{0x40, 16, "admin_mtu"};
constexpr Field oper{0x60, 16};
} // namespace pmtu

namespace ptys {
constexpr Field no_negotiation{0x1, 1};
constexpr Field protocols{0x1d, 3};
constexpr Field data_rate{0x30, 16}; ///< in 100 Mb/s
constexpr Field extended_capable{0x40, 32};
constexpr Field extended_oper{0x100, 32};
constexpr Field capable{0x60, 32};
constexpr Field extended_admin{0xa0, 32};
constexpr Field admin{0xc0, 32, "eth_proto_admin"};
constexpr Field oper{0x120, 32, "eth_proto_oper"};
constexpr std::uint32_t ethernet_protocol = 4;

/// The bit of the link mode with this rate; 0 if the register has none.
std::uint32_t mode_of(std::uint64_t bits_per_second) {
    constexpr auto modes = std::to_array<std::pair<std::uint64_t, unsigned>>(
        {{1, 1}, {10, 12}, {20, 5}, {25, 27}, {40, 6}, {50, 30}, {56, 8}, {100, 20}});
    for (const auto& [gigabits, bit] : modes) {
        if (gigabits * 1'000'000'000 == bits_per_second) return 1U << bit;
    }
    return 0;
}

/// Likewise for the faster modes, which have fields of their own.
std::uint32_t extended_mode_of(std::uint64_t bits_per_second) {
    return bits_per_second == 200'000'000'000 ? 1U << 12 : bits_per_second == 400'000'000'000 ? 1U << 15 : 0;
}
} // namespace ptys

namespace pfcc {
constexpr Field changed_sent{0x28, 8};
constexpr Field changed_obeyed{0x38, 8};
constexpr Field sends_pause{0x40, 1};
constexpr Field sent_priorities{0x48, 8, "pfctx"};
constexpr Field obeys_pause{0x60, 1};
constexpr Field obeyed_priorities{0x68, 8, "pfcrx"};
constexpr std::uint32_t all = 0xff;
} // namespace pfcc

} // namespace

void check_mtu(std::uint32_t mtu) {
    require(mtu >= least_mtu && mtu <= largest_mtu, "size-limit", "the port's MTU is {} to {} bytes, not {}", least_mtu,
            largest_mtu, mtu);
}

std::uint32_t port_mtu(const Hca& hca) { return frame_port(hca).controls().longest_frame + fcs_bytes; }

void PortRegisters::declare(CommandTable& table) {
    const auto by = [this](auto handler) { return std::bind_front(handler, this); };
    using Self = PortRegisters;
    table.add_register({0x5003, "PMTU", 16, by(&Self::read_mtu), by(&Self::write_mtu)});
    table.add_register({0x5004, "PTYS", 64, by(&Self::read_speed), by(&Self::write_speed)});
    table.add_register({0x5006, "PAOS", 16, by(&Self::read_state), by(&Self::write_state)});
    table.add_register({0x5007, "PFCC", 32, by(&Self::read_flow_control), by(&Self::write_flow_control)});
    table.add_register({0x5031, "PDDR", 256, by(&Self::read_diagnostics)});
}

void PortRegisters::clear() {
    if (find_frame_port(hca_) == nullptr) return;
    set_control(hca_, &roce::PortControls::enabled, true);
    set_control(hca_, &roce::PortControls::longest_frame, roce::max_frame_bytes);
}

void PortRegisters::read_state(Message& message) const {
    require_first_port(message);
    message.set(paos::admin_status, frame_port(hca_).controls().enabled ? paos::up : paos::down);
    message.set(paos::oper_status, port_attributes(hca_).active != 0 ? paos::up : paos::down);
}

void PortRegisters::write_state(Message& message) {
    require_first_port(message);
    message.require_zero(paos::sets_events, "a choice of port events");
    if (message.get<bool>(paos::sets_admin_status)) {
        const std::uint32_t status = message.get(paos::admin_status);
        require(status == paos::up || status == paos::down, "command-field", "a port cannot be given the status {}",
                status);
        set_control(hca_, &roce::PortControls::enabled, status == paos::up);
    }
    read_state(message);
}

void PortRegisters::read_mtu(Message& message) const {
    require_first_port(message);
    message.set(pmtu::largest, largest_mtu);
    message.set(pmtu::admin, port_mtu(hca_));
    message.set(pmtu::oper, port_mtu(hca_));
}

void PortRegisters::write_mtu(Message& message) {
    require_first_port(message);
    const std::uint32_t mtu = message.get(pmtu::admin);
    check_mtu(mtu);
    set_control(hca_, &roce::PortControls::longest_frame, mtu - fcs_bytes);
    read_mtu(message);
}

void PortRegisters::read_speed(Message& message) const {
    require_first_port(message);
    require(message.get(ptys::protocols) == ptys::ethernet_protocol, "feature-not-offered",
            "the port speaks only Ethernet");
    const PortAttributes port = port_attributes(hca_);
    const std::uint32_t mode = ptys::mode_of(port.bits_per_second);
    message.set(ptys::capable, mode);
    message.set(ptys::admin, mode);
    message.set(ptys::oper, port.active != 0 ? mode : 0);
    const std::uint32_t extended_mode = ptys::extended_mode_of(port.bits_per_second);
    message.set(ptys::extended_capable, extended_mode);
    message.set(ptys::extended_oper, port.active != 0 ? extended_mode : 0);
    message.set(ptys::data_rate, std::min<std::uint64_t>(port.bits_per_second / 100'000'000, 0xffff));
}

void PortRegisters::write_speed(Message& message) const {
    message.require_zero(ptys::no_negotiation, "turning autonegotiation off");
    message.require_zero(ptys::extended_admin, "the extended link modes");
    require((message.get(ptys::admin) & ptys::mode_of(port_attributes(hca_).bits_per_second)) != 0,
            "feature-not-offered", "the port has one speed, adapter.mac.rate");
    read_speed(message);
}

void PortRegisters::read_flow_control(Message& message) const {
    require_first_port(message);
    message.set(pfcc::sent_priorities, hca_.sends_pauses ? pfcc::all : 0);
    message.set(pfcc::obeyed_priorities, pfcc::all);
}

void PortRegisters::write_flow_control(Message& message) const {
    message.require_zero(pfcc::sends_pause, "pauses of the whole link");
    message.require_zero(pfcc::obeys_pause, "pauses of the whole link");
    const std::uint32_t sent = message.get(pfcc::sent_priorities) ^ (hca_.sends_pauses ? pfcc::all : 0);
    const std::uint32_t obeyed = message.get(pfcc::obeyed_priorities) ^ pfcc::all;
    require((sent & message.get(pfcc::changed_sent)) == 0 && (obeyed & message.get(pfcc::changed_obeyed)) == 0,
            "feature-not-offered", "priority flow control is as adapter.mac.pfc has it");
    read_flow_control(message);
}

void PortRegisters::read_diagnostics(Message& message) const {
    constexpr std::uint32_t troubleshooting = 1;
    constexpr std::uint32_t cable_unplugged = 1024;
    require_first_port(message);
    require(message.get({0x38, 8, "page"}) == troubleshooting, "feature-not-offered",
            "of the port's diagnostics there is only the troubleshooting page");
    const bool link_failed = frame_port(hca_).controls().enabled && port_attributes(hca_).active == 0;
    message.set({0x70, 16, "status"}, link_failed ? cable_unplugged : 0);
}

} // namespace rnicsim::interfaces::hca::ethernet
