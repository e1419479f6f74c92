#pragma once

#include <rnicsim/tlm/scheduler.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim {

/// Reports a platform that waits for an answer of ours while it keeps back the DMA which that answer needs.
class DeadlockWatch {
public:
    /// While anything else still runs, both must have waited this long. PCI Express gives up from 50 us on.
    static constexpr Duration patience = 500us;

    enum class Direction : std::uint8_t { inbound, outbound };

    DeadlockWatch() { timer_.is_time_out = true; }

    /// A transaction has crossed `socket`, from or to a module that is not ours.
    void begin(Direction direction, const sc_core::sc_object& socket, const Payload& payload);
    void end(Direction direction, const Payload& payload);

private:
    struct Wait {
        const sc_core::sc_object* socket;
        const Payload* payload;
        std::uint64_t address; ///< as it crossed: an interconnect may change the payload's
        Time since;
        bool reported = false;

        std::string describe() const;
    };

    void look();

    std::vector<Wait> inbound_;
    std::vector<Wait> outbound_;
    Timer timer_{[this] { look(); }};
};

} // namespace rnicsim
