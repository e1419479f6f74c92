#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/support/bytes.hpp>
#include <rnicsim/tlm/module.hpp>

#include <functional>

namespace rnicsim::adapter {

/// Reads host memory in no time and with no effect. False if it cannot.
using Peek = std::function<bool(BusAddress address, Bytes into)>;

/// The slots of a ring that one side has filled, and the other has not taken.
struct Untaken {
    std::uint64_t count = 0;
    std::uint64_t taken = 0; ///< all before them
};

/// A step that is software's to take, and that it has not taken yet. Sound software passes through each of these; only
/// one that lasts can be a hang.
struct Omission {
    enum class Kind : std::uint8_t {
        doorbell,  ///< a producer index has moved without one
        interrupt, ///< one is held back, and what it is for has not been taken
        answer,    ///< a command's has not been collected
        events,    ///< a ring has entries, though its interrupt was sent
        poll,      ///< a CQ has entries, and is not armed
    };

    Kind kind{};
    const Module* block = nullptr;
    std::string subject; ///< "EQ 3"
    std::string detail;
    /// Changes whenever software does part of what is wanted. Until then, it is the same omission.
    std::uint64_t progress = 0;

    // Of a work queue or a CQ.
    bool of_kernel = true;
    bool expects_interrupts = true; ///< a CQ that is only ever polled does not
    CqHandle cq{};
    std::uint64_t cq_doorbells = 0; ///< so far, for the CQ of a work queue
};

} // namespace rnicsim::adapter
