/// The checks that commands of every kind share. Each throws a Refusal.
#pragma once

#include <rnicsim/device/refusal.hpp>

namespace rnicsim::device {

void require_feature(const Capabilities& limits, std::uint32_t feature, std::string_view what);
/// `parameter` is the name below adapter.limits that sets the limit, if one does.
void require_at_most(std::uint64_t value, std::uint64_t limit, std::string_view what, std::string_view parameter = {});
void require_unused(std::uint32_t users, std::string_view rule, std::string_view what, std::uint32_t handle);
/// Passes on the backend's answer.
void require_done(Error error);

/// Runs `program`, and `undo` if that is refused, so that a failed creation leaves nothing in the transport.
void program_or_undo(const auto& program, const auto& undo) {
    try {
        program();
    } catch (const Refusal&) {
        undo();
        throw;
    }
}

} // namespace rnicsim::device
