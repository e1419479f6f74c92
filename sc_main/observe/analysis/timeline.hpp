#pragma once

#include <rnicsim/observe/analysis/request_recorder.hpp>

namespace rnicsim {

inline constexpr std::size_t most_timeline_requests = 20'000;

/// The first requests in the Trace Event format, which Perfetto opens. A host is a process. Each request is a slice
/// on its QP's track, with a slice inside for each stage.
std::string timeline_json(const std::deque<RequestRecord>& requests);

} // namespace rnicsim
