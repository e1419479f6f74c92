#pragma once

#include <rnicsim/frames/faults.hpp>

namespace rnicsim {

/// A fault, and the links that it is on.
struct Fault {
    net::FaultRule rule;
    bool outage = false; ///< the link is down between the rule's `from` and `until`
    std::string sender;  ///< the name of a host or switch; with neither this nor the next, every host
    std::string receiver;
    std::string text;  ///< as the user wrote it
    std::string place; ///< where the user wrote it, for errors
};

/// Splits at blanks and commas, and gives "start=10 us" its unit back.
std::vector<std::string> split_into_words(std::string_view text);

/// Reads "ACTION [KIND] [KEY=VALUE...]", such as "drop ack qp=5 nth=3". Throws InputError.
Fault parse_fault(std::string_view text);

} // namespace rnicsim
