#pragma once

#include <rnicsim/conformance/trial.hpp>

namespace rnicsim::conformance {

/// Has the design make requests, which the peer's transport answers, and judges what comes of them.
class Asker {
public:
    Pair& pair;
    const roce::Psn first_psn;

    explicit Asker(Trial& trial) : Asker(trial, trial.usual()) {}
    Asker(Trial& trial, const Connection& connection);

    /// A WRITE if the design makes them, or else a SEND.
    Opcode message_opcode() const;
    /// Posts a request whose two buffers begin at `offset` of the two regions.
    Request post(Opcode opcode, std::uint32_t offset, std::uint32_t bytes, std::uint64_t swap_or_add = 0,
                 std::uint64_t compare = 0);
    Request post_message(std::uint32_t offset, std::uint32_t bytes) { return post(message_opcode(), offset, bytes); }
    /// All that was posted must arrive and complete, with up to `longer` beyond the patience between two frames.
    void expect_done(Duration longer = {});

    /// A rule for the peer's cable, about the design's packet or its response with the PSN `index` after the first.
    void add_fault(std::string_view rule, std::uint32_t index);
    /// The copies that the design has sent of that packet.
    std::vector<const Seen*> copies(std::uint32_t index) const;
    void await_copies(std::uint32_t index, std::size_t count, Duration longer = {});
    roce::Packet ack(std::uint32_t index, std::uint32_t msn) const;

private:
    void expect_effect(const Request& request);

    Trial& trial_;
    Data far_;                              ///< what the peer's region should hold
    roce::Psn outstanding_psn_ = first_psn; ///< of the first such request
    roce::Psn end_psn_ = first_psn;
    std::uint64_t last_id_ = 0;
    std::vector<Request> outstanding_;
    std::map<std::uint64_t, std::uint64_t> originals_; ///< of atomics, by id
};

} // namespace rnicsim::conformance
