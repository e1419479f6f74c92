#pragma once

#include <rnicsim/verbs/memory_regions.hpp>

namespace rnicsim::verbs {

/// A shared receive queue of the real device, and the requests in it.
class RealSrq {
public:
    explicit RealSrq(MemoryRegions& regions) : regions_(regions) {}

    Error create(ibv_pd* pd, const roce::SrqSpec& spec);
    ibv_srq* get() const { return real_.get(); }
    Error set_limit(std::uint32_t limit);
    std::uint32_t limit() const;

    /// False if the device refuses the request.
    bool post(std::uint64_t wr_id, const ReceiveRequest& request, roce::Origin origin);
    WorkRequests& receives() { return receives_; }

private:
    MemoryRegions& regions_;
    WorkRequests receives_;
    Owned<ibv_srq, ibv_destroy_srq> real_;
};

} // namespace rnicsim::verbs
