#pragma once

#include <rnicsim/check/response_rules.hpp>

#include <deque>
#include <memory>

namespace rnicsim::check {

/// Checks the requests of one QP, and their responses, as they pass. It is for one who knows the connection, and so
/// needs none of a capture's guesses.
class LiveConnection {
public:
    LiveConnection(std::uint32_t first_psn, std::uint32_t mtu, Findings& findings);

    /// A sound packet of a connected service.
    void add(Record packet);
    /// Judges what only the end can show.
    void finish() { stretch_->responses.finish(); }

private:
    /// The packets since the memory was last given back.
    struct Stretch {
        Stretch(Position start, std::uint32_t mtu, Findings& findings)
            : layout(mtu, findings), responses(layout, mtu, findings, start) {}

        std::deque<Record> records;
        RequestLayout layout;
        ResponseChecker responses;
    };

    const std::uint32_t mtu_;
    Findings& findings_;
    Position sent_end_;
    std::unique_ptr<Stretch> stretch_;
};

} // namespace rnicsim::check
