#pragma once

#include "endpoint.hpp"

#include <array>
#include <random>
#include <string_view>

namespace check {

/// Registered memory, and its counterpart on the other side.
struct Arena {
    std::span<std::uint8_t> bytes;
    Owned<ibv_mr> region;
    std::uint64_t peer_address = 0;
    std::uint32_t peer_key = 0;
};

/// One side of one check. Both sides draw the same random numbers, so each knows what the other holds.
struct Run {
    const Device& device;
    const Peer& peer;
    Endpoint& endpoint;
    ibv_qp_type type;
    std::span<Arena> arenas; ///< the first is large enough for every size
    std::mt19937_64& random;
    std::uint32_t largest;
    bool initiator;
};

/// Room that an arena needs beyond the largest message.
inline constexpr std::uint32_t arena_slack = 16384;

struct Operation {
    std::string_view name;
    bool on_uc;
    bool on_ud;
    void (*check)(const Run& run);
    bool only_if_named = false;
};

std::span<const Operation> all_operations();

} // namespace check
