#pragma once

#include <rnicsim/support/fifo.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim::host {

/// Decides when accesses to memory take effect: each after all that came before it. Only a write of payload with
/// relaxed ordering may pass, and not an access to the same bytes.
class AccessOrder {
public:
    /// For the next access, which alone would be done at `ready`.
    Time place(const Payload& payload, Time ready, const Module& memory) {
        const bool may_pass = ordered_as(payload) == WriteContent::payload;
        if (may_pass || barrier_ != never) [[unlikely]]
            return place_among_relaxed(payload, may_pass, ready, memory);
        return last_done_ = std::max(last_done_, ready);
    }

private:
    struct Access {
        std::uint64_t address = 0;
        std::uint64_t size = 0;
        Time done{};
    };

    Time place_among_relaxed(const Payload& payload, bool may_pass, Time ready, const Module& memory);

    Time last_done_{};
    Time barrier_ = never; ///< the end of all that came before the first relaxed write, of which no list is kept
    Fifo<Access> unfinished_;
};

} // namespace rnicsim::host
