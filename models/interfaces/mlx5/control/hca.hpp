#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/device/firmware.hpp>
#include <rnicsim/interfaces/mlx5/control/command_table.hpp>
#include <rnicsim/interfaces/mlx5/control/routes.hpp>

/// The mlx5 family's firmware interface, as Linux's mlx5_core drives it. docs/drivers/mlx5.md describes it.
namespace rnicsim::interfaces::hca {

/// What every set of commands works on. Handlers may use all of it; constructors only `mac` and `limits`.
struct Hca {
    Reply execute(const Command& command, std::vector<device::PageList> pages = {}) const {
        return firmware.tables().execute(command, std::move(pages));
    }
    /// Both refuse one that does not exist.
    PdHandle pd(std::uint32_t number) const { return routes.domain(number, false); }
    PdHandle xrcd(std::uint32_t number) const { return routes.domain(number, true); }

    adapter::FirmwareIf& firmware;
    adapter::AsyncEventIf& events;
    Routes& routes;
    const MacAddress mac; ///< the permanent one
    const Capabilities limits;
    const bool sends_pauses = true;                 ///< the MAC, for priority flow control
    std::optional<std::uint32_t> chosen_qp_limit{}; ///< by SET_HCA_CAP
};

/// In the general capabilities.
inline constexpr Field log_max_qp{0x09b, 5, "log_max_qp"};

/// For the capabilities: the largest power of two that is not above `count`, as an exponent.
constexpr std::uint32_t floor_log2(std::uint64_t count) { return std::bit_width(count | 1) - 1; }

} // namespace rnicsim::interfaces::hca
