#pragma once

#include <rnicsim/verbs/gid_table.hpp>

namespace rnicsim::verbs {

/// Binds a type 1 window, through a QP made for the purpose, so that its key ends in `lowest_byte`. Blocks, and throws
/// a device::Refusal.
void bind_window(const GidTable& gids, ibv_mw* window, const ibv_mw_bind_info& bytes, std::uint8_t lowest_byte);

} // namespace rnicsim::verbs
