#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <set>
#include <string>
#include <vector>

namespace rnicsim::conformance {

/// What a design can do, a bit each.
namespace feature {
inline constexpr std::uint32_t takes_send = 1U << 0; ///< as the responder, like the next four
inline constexpr std::uint32_t takes_write = 1U << 1;
inline constexpr std::uint32_t takes_read = 1U << 2;
inline constexpr std::uint32_t takes_atomic = 1U << 3;
inline constexpr std::uint32_t takes_immediate = 1U << 4;
inline constexpr std::uint32_t makes_send = 1U << 5; ///< as the requester, like the next four
inline constexpr std::uint32_t makes_write = 1U << 6;
inline constexpr std::uint32_t makes_read = 1U << 7;
inline constexpr std::uint32_t makes_atomic = 1U << 8;
inline constexpr std::uint32_t makes_immediate = 1U << 9;
inline constexpr std::uint32_t icrc = 1U << 10; ///< a design has these unless it says that it lacks them
inline constexpr std::uint32_t keys = 1U << 11;
inline constexpr std::uint32_t pkey = 1U << 12;
inline constexpr std::uint32_t completions = 1U << 13;
inline constexpr std::uint32_t retry = 1U << 14;
inline constexpr std::uint32_t rnr = 1U << 15;
inline constexpr std::uint32_t padding = 1U << 16;
inline constexpr std::uint32_t makes_message = 1U << 17; ///< a SEND or a WRITE
inline constexpr std::uint32_t two_qps = 1U << 18;
inline constexpr std::uint32_t two_reads = 1U << 19;
inline constexpr std::uint32_t shows_acks = 1U << 20; ///< by its completions, or by its retries
} // namespace feature

/// What the user states of a design.
struct Offer {
    std::uint32_t features = 0;
    std::vector<std::uint16_t> mtus{256, 512, 1024, 2048, 4096};
    std::uint32_t qps = 1;         ///< at once
    std::uint8_t max_reads = 1;    ///< outstanding, each way
    std::uint32_t alignment = 1;   ///< of the addresses of its buffers
    Duration patience = 20us;      ///< the longest that it takes to react
    std::uint8_t timeout = 0;      ///< the QP attribute with which its retries are tested
    std::set<std::uint32_t> cases; ///< empty for all

    bool has(std::uint32_t all) const { return (features & all) == all; }
    /// The opcodes that it takes, or that it makes.
    std::vector<Opcode> opcodes(bool as_requester) const;
    /// In the words of the offer's text, such as "requester=read"; empty if it has them all.
    std::string missing(std::uint32_t needed) const;

    /// Throws InputError.
    static Offer parse(std::string_view text);
};

} // namespace rnicsim::conformance
