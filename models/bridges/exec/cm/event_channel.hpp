#pragma once

#include <rnicsim/exec/file.hpp>

#include <deque>

#include <rdma/rdma_user_cm.h>

namespace rnicsim::exec {

/// librdmacm's enum rdma_cm_event_type, which the kernel's headers lack.
namespace cm_event {
enum : std::uint32_t {
    address_resolved = 0,
    address_error = 1,
    route_resolved = 2,
    connect_request = 4,
    connect_response = 5,
    unreachable = 7,
    rejected = 8,
    established = 9,
    disconnected = 10,
    multicast_join = 12,
    timewait_exit = 15,
    user = 18,
    internal = 19,
};
} // namespace cm_event

/// The unread events of an open rdma_cm file. Its descriptor is readable while there are any.
class EventChannel : public File {
public:
    struct Event {
        std::uint32_t owner; ///< the number of an identifier: for a connection request, the listener's
        rdma_ucm_event_resp content;
    };

    std::size_t size() const { return events_.size(); }
    const Event& front() const { return events_.front(); }
    void push(const Event& event);
    void pop();
    /// Removes the events that match, and returns them in order.
    std::vector<Event> extract(const std::function<bool(const Event&)>& matches);

private:
    void update_readiness();

    std::deque<Event> events_;
    bool readable_ = false;
};

} // namespace rnicsim::exec
