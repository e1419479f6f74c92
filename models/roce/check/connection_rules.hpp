#pragma once

#include <rnicsim/check/request_rules.hpp>

namespace rnicsim::check {

/// Of one connection, in the order captured.
struct Traffic {
    std::span<const Record> requests;
    std::span<const Record> responses;
    std::span<const Record> damaged{};
    const Agreement* agreed = nullptr;
    std::span<const Record> earlier_pass{}; ///< what the capture began with, if that may be of this connection
    std::uint64_t first_stray = 0;          ///< the frame of a response to another QP, as if of another connection
    bool is_whole = false;                  ///< the connection begins with these packets
};

/// A connection's row, and the rules that its packets break together.
struct Verdict {
    Connection connection;
    std::vector<Finding> findings{};
    bool shows_loss = false;   ///< some packet was lost, repeated or overtaken
    std::uint64_t excused = 0; ///< see Report

    /// In doubt or not, ascending.
    std::vector<std::uint64_t> frames_of_errors() const;
};

/// Applies the rules that compare the packets of one connection.
class ConnectionRules {
public:
    /// `start` is the time of the capture's first frame. With `began_late`, some connection was under way by then.
    ConnectionRules(const Options& options, std::chrono::nanoseconds start, bool began_late)
        : options_(options), start_(start), began_late_(began_late) {}

    /// `key` is that of the requests.
    Verdict check(const StreamKey& key, Traffic traffic) const;
    /// For responses whose requests are unknown.
    static Verdict check_unmatched(const Stream& responses);

private:
    /// Returns how many were excused.
    std::uint64_t check_responses(const RequestLayout& layout, std::uint32_t mtu, Traffic traffic,
                                  Findings& findings) const;

    Options options_;
    std::chrono::nanoseconds start_;
    bool began_late_;
};

} // namespace rnicsim::check
