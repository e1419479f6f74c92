/// How a bench describes traffic on reliable connections: message by message, or by constraints.
#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <functional>
#include <vector>

namespace rnicsim::kit {

/// An error made on purpose, in a message of at least 2 bytes. The QP must then fail, with the right status.
enum class Mistake : std::uint8_t {
    none,
    local_key,
    remote_key,    ///< not for a SEND, like the next
    remote_range,  ///< the message ends past the region
    short_receive, ///< only for a SEND
};

/// One work request. Its data, SGEs, flags and place in the responder's memory are drawn at random.
struct Message {
    static constexpr std::uint32_t longest = 1 << 20;

    Opcode opcode = Opcode::send; ///< from write to fetch_add
    std::uint32_t bytes = 8;      ///< an atomic's are always 8
    Mistake mistake = Mistake::none;
};

/// Random traffic comes in rounds. Each makes new connections between two hosts, and loads them in both directions.
struct Constraints {
    std::array<std::size_t, 2> hosts{0, 1};
    /// Each entry is equally likely, so repeat one to give it weight; likewise the MTUs.
    std::vector<Opcode> opcodes{
        Opcode::write, Opcode::write_with_immediate, Opcode::send,     Opcode::send_with_immediate,
        Opcode::read,  Opcode::compare_swap,         Opcode::fetch_add};
    std::vector<std::uint16_t> mtus{256, 512, 1024, 2048, 4096};
    /// Within these, sizes near 0 and near multiples of the MTU are favoured.
    std::uint32_t least_bytes = 0;
    std::uint32_t most_bytes = 24 * 1024;
    std::uint32_t most_connections = 3; ///< in one round; at most 64
    std::uint32_t most_messages = 24;   ///< in each direction of a connection; at most 1024
    double mistake_rate = 0;            ///< the share of connections that get one mistake
    /// Any further constraint: messages are drawn again until it holds.
    std::function<bool(const Message&)> where{};
};

} // namespace rnicsim::kit
