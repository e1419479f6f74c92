/// For the report of a stall.
#pragma once

#include <rnicsim/adapter/adapter.hpp>

namespace rnicsim::adapter {

/// A line for each QP that has requests outstanding, saying what they wait for.
std::vector<std::string> outstanding_work(const Adapter& adapter);
/// How many send requests have been taken, and how many of them are unfinished.
std::pair<std::uint64_t, std::uint64_t> send_tally(const Adapter& adapter);

} // namespace rnicsim::adapter
