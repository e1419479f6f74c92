#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::net {

class LinkStateIf : public virtual sc_core::sc_interface {
public:
    virtual void set_link_up(bool up) = 0;
};

/// An adapter's Ethernet port, to its neighbours. A MAC of your own derives from this and from sc_module.
class MacBlock {
public:
    struct Sockets {
        AnyInitiator& wire_out; ///< a write for each frame, without FCS, at the time of its last bit
        AnyTarget& wire_in;
        /// Frames to send. The response's time is when the frame has left; in `lt`, an estimate that ignores pauses.
        AnyTarget& from_engine;
        /// Frames received, usually ahead of their time. One fills the receive buffer until the time of its response.
        AnyInitiator& to_engine;
    };
    virtual Sockets sockets() = 0;
    OptionalPort<LinkStateIf> link_state{"link_state"};

    virtual ~MacBlock() = default;
};

} // namespace rnicsim::net
