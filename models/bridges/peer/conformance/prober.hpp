#pragma once

#include <rnicsim/conformance/trial.hpp>

namespace rnicsim::conformance {

/// The requester in a responder's case. It makes each packet itself, so that a case can leave one out, repeat it or
/// spoil it, and it judges each answer.
class Prober {
public:
    using Packets = std::vector<roce::Packet>;

    Pair& pair;
    roce::Psn psn; ///< of the next request that is made

    explicit Prober(Trial& trial) : Prober(trial, trial.usual()) {}
    Prober(Trial& trial, const Connection& connection)
        : pair(trial.connect(connection)), psn(connection.receive_psn), trial_(trial) {}

    // These make a request, whose last packet asks for an ACK. Offsets are into the design's region.
    Packets write(std::uint32_t offset, std::uint32_t bytes, std::optional<std::uint32_t> immediate = {});
    Packets message(std::uint32_t bytes, std::optional<std::uint32_t> immediate = {});
    roce::Packet read(std::uint32_t offset, std::uint32_t bytes);
    roce::Packet atomic(roce::Operation operation, std::uint32_t offset, std::uint64_t swap_or_add,
                        std::uint64_t compare = 0);

    void send(std::span<const roce::Packet> packets);
    void send(const roce::Packet& packet) { trial_.send(packet); }
    /// From now on the region must hold the packets' data: a WRITE's at its address, a SEND's at `offset`.
    void expect_stored(const Packets& packets, std::optional<std::uint32_t> offset = {});
    /// Sends a WRITE, and expects its data and its ACK.
    roce::Packet carry_out(const Packets& write);
    void post_receive(std::uint64_t id, std::uint32_t offset, std::uint32_t bytes);

    // These pass over the ACKs of earlier packets.
    roce::Packet expect_ack(roce::Psn of);
    roce::Packet expect_nak(roce::Psn of, std::initializer_list<roce::Syndrome> allowed);
    /// If the READ `resumes` an earlier one, its first response may be marked as that one's was, as Soft-RoCE has it.
    void expect_data(const roce::Packet& read, bool resumes = false);
    std::uint64_t expect_original(const roce::Packet& atomic);
    /// Nothing but ACKs of packets before `first`.
    void expect_silence(roce::Psn first, std::string_view cause);

private:
    Packets segment(roce::Operation first, std::uint32_t bytes, std::optional<std::uint32_t> immediate);
    const roce::Packet* next_answer(roce::Psn least);
    const roce::Packet& answer(roce::Psn psn, const std::string& wanted);

    Trial& trial_;
    std::deque<Data> payloads_;
    std::optional<roce::Psn> passed_over_; ///< the last earlier ACK in the latest wait
};

} // namespace rnicsim::conformance
