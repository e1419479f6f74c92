#pragma once

#include <rnicsim/check/request_rules.hpp>

namespace rnicsim::check {

/// Checks that a responder's MSN grows by one for each message. Where it began is known only with the connection's
/// start, so each response narrows down what it can have been.
class MsnChecker {
public:
    MsnChecker(const RequestLayout& layout, Findings& findings) : layout_(layout), findings_(findings) {}

    /// The connection's first request has this position.
    void start_at(Position position);
    /// `response` shows that all before `arrived_end` has arrived. Its MSN may also count up to `most_later` messages
    /// beyond that.
    void see(const Record& response, Position arrived_end, std::int64_t most_later, bool reports);

private:
    /// The MSN before the first message that was counted.
    struct Origin {
        std::int64_t least = 0;
        std::int64_t most = 0;
    };

    void count_to(Position end);

    const RequestLayout& layout_;
    Findings& findings_;
    std::optional<Position> counted_end_;
    std::int64_t messages_ = 0;
    std::optional<Origin> origin_;
};

} // namespace rnicsim::check
