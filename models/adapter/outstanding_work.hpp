/// For the report of a stall.
#pragma once

#include <rnicsim/adapter/adapter.hpp>

namespace rnicsim::adapter {

/// A line for each QP that has requests outstanding, saying what they wait for. Without `idle_too`, none for a
/// QP that only waits for messages.
std::vector<std::string> outstanding_work(const Adapter& adapter, bool idle_too = true);
/// How many send requests have been taken, and how many of them are unfinished.
std::pair<std::uint64_t, std::uint64_t> send_tally(const Adapter& adapter);

} // namespace rnicsim::adapter
