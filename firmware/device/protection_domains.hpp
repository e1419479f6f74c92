#pragma once

#include <rnicsim/device/user_contexts.hpp>
#include <rnicsim/roce/control.hpp>

namespace rnicsim::device {

/// The PDs, each with its context and a count of the objects in it.
class ProtectionDomains {
public:
    ProtectionDomains(const Capabilities& limits, roce::Control& transport, UserContexts& contexts)
        : limits_(limits), transport_(transport), contexts_(contexts) {}

    Reply run(const command::CreatePd& command);
    Reply run(const command::DestroyPd& command);
    void clear();

    /// Refuses a PD that does not exist, like the next.
    void check(PdHandle pd) { pds_.at(pd); }
    ContextHandle context_of(PdHandle pd) { return pds_.at(pd).context; }
    void count_user(PdHandle pd, int change) { pds_.at(pd).users += change; }
    std::size_t size() const { return pds_.size(); }

private:
    struct Pd {
        ContextHandle context{};
        std::uint32_t users = 0;
    };

    const Capabilities& limits_;
    roce::Control& transport_;
    UserContexts& contexts_;
    HandleTable<PdHandle, Pd> pds_{"PD", "pds"};
};

} // namespace rnicsim::device
