#pragma once

#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::pcie {

/// The way into a block of registers. A write to memory space is posted, so it is answered at once, and the block works
/// on a copy.
class RegisterSocket : public TargetSocket {
public:
    /// Must lead to one finish(), at once or later.
    using AccessHandler = Callback<void(Payload&, Time at)>;

    RegisterSocket(const char* name, AccessHandler on_access, bool posts_writes = true)
        : TargetSocket(name, [this](Payload& payload, Time at, Timing) { accept(payload, at); }),
          on_access_(std::move(on_access)), posts_writes_(posts_writes) {}

    void finish(Payload& access, Time at) {
        is_posted(access) ? access.release() : respond(access, at, tlm::TLM_OK_RESPONSE);
    }

private:
    bool is_posted(const Payload& payload) const {
        const auto* ours = dynamic_cast<const Transaction*>(&payload);
        return posts_writes_ && payload.is_write() && (ours == nullptr || !ours->non_posted);
    }

    void accept(Payload& payload, Time at) {
        if (!payload.is_read() && !payload.is_write()) return respond(payload, at, tlm::TLM_OK_RESPONSE);
        if (refuse_special_access(payload)) return respond(payload, at);
        if (!is_posted(payload)) return on_access_(payload, at);
        const Buffer data = keep_data(payload);
        on_access_(Transaction::make(tlm::TLM_WRITE_COMMAND, payload.get_address(), data.bytes(), data), at);
        respond(payload, at, tlm::TLM_OK_RESPONSE);
    }

    AccessHandler on_access_;
    bool posts_writes_;
};

} // namespace rnicsim::pcie
