#pragma once

#include <rnicsim/verbs/real_port.hpp>

namespace rnicsim::verbs {

using RealMr = Owned<ibv_mr, ibv_dereg_mr>;

/// A work request from its posting until its completion is reported.
struct WorkRequest {
    Completion completion;
    std::uint32_t slot = 0;
    bool signalled = true;
    bool done = false;
    std::vector<RealMr> temporary_mrs; ///< for its SGEs under the physical key
    std::shared_ptr<ibv_ah> address_handle;
};

/// By the wr_id that the real device is given, which rises with each request.
using WorkRequests = std::map<std::uint64_t, WorkRequest>;

} // namespace rnicsim::verbs
