/// Random verbs programs for two hosts, and the reference that judges what became of one. Neither knows what runs it.
#pragma once

#include <roce_rig/node.hpp>

namespace rnicsim::rig {

struct Piece {
    std::uint32_t offset = 0;
    std::uint32_t length = 0;
};

enum class Mistake : std::uint8_t { none, local_key, remote_key, remote_range, short_receive };

/// One work request. Its id, and that of the receive request which it takes, is its index in the flow.
struct Step {
    Opcode opcode{};
    std::uint8_t flags = 0;
    std::uint32_t length = 0;
    std::vector<Piece> local; ///< of the flow's near buffer; no other step uses these bytes
    std::uint32_t remote_offset = 0;
    std::vector<Piece> receive; ///< of the far buffer
    std::uint32_t immediate = 0;
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;
    Mistake mistake = Mistake::none;

    bool is_send() const { return opcode == Opcode::send || opcode == Opcode::send_with_immediate; }
    bool takes_receive() const { return is_send() || opcode == Opcode::write_with_immediate; }
};

/// What one end of a connection asks of the other. The near buffer is the requester's, the far one the responder's.
struct Flow {
    std::vector<Step> steps; ///< the last is signalled
    Data near;               ///< as the buffers are at the start; far must be 8-byte aligned
    Data far;
    std::uint32_t first_psn = 0;
    bool late_receives = false; ///< posted only once the sends are under way
};

struct Connection {
    std::uint16_t mtu = 1024;
    std::uint8_t read_depth = 1;
    std::array<Flow, 2> flows; ///< by the requester's host
};

/// Probabilities per frame.
struct LinkFaults {
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
    double corruption = 0;

    bool any() const { return loss + duplication + reordering + corruption > 0; }
};

struct Program {
    static constexpr std::uint32_t most_steps = 24;
    static constexpr std::uint32_t most_pieces = 3;
    static constexpr std::uint32_t most_inline_bytes = 200;

    std::vector<Connection> connections;
    LinkFaults faults;
};

Program random_program(std::uint64_t seed, bool with_inline_data);

/// Where a flow's buffers were registered.
struct Placed {
    std::uint64_t near_address = 0;
    MemoryKey near_key{};
    std::uint64_t far_address = 0;
    MemoryKey far_key{};
};

/// The request of step `index`, whose spans point into `flow` and `sges`.
SendRequest send_request(const Flow& flow, std::size_t index, const Placed& placed, std::vector<Sge>& sges);
std::vector<Sge> receive_sges(const Step& step, const Placed& placed);

/// What was seen of a flow once everything had come to rest.
struct Observed {
    std::vector<Completion> sends;
    std::vector<Completion> receives;
    Data near;
    Data far;
};

struct Judgement {
    std::string complaint; ///< empty if all is as the reference allows
    bool gave_up = false;  ///< a connection with no mistake in it ran out of retries
};

/// Every message landed once, in order and intact, up to a point at which the QP failed with the right status.
Judgement judge(const Connection& connection, const LinkFaults& faults, const std::array<Observed, 2>& observed);

class Rig;
/// Runs a program on the two bare transports of `rig`, and judges each connection.
Judgement run_on(Rig& rig, const Program& program, std::uint64_t seed);

} // namespace rnicsim::rig
