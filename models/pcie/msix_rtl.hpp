#pragma once

#include <rnicsim/support/time.hpp>

#include <functional>
#include <memory>

namespace rnicsim::pcie {

/// The pins of an MSI-X controller with one clock. Implement this around your RTL to put it into the adapter.
class MsixRtl {
public:
    using Factory = std::function<std::unique_ptr<MsixRtl>()>;

    struct Inputs {
        bool reset = false;   ///< synchronous; at the start, and at each function-level reset
        bool enabled = false; ///< from the capability's control register, like the next
        bool function_masked = false;
        std::uint32_t moderation_cycles = 0; ///< shortest distance between two messages of one vector
        std::uint64_t raise = 0;             ///< a bit for each vector, for one cycle

        bool select = false; ///< a 32-bit access to the BAR; held until `ready`
        bool write = false;
        std::uint32_t offset = 0;
        std::uint32_t write_data = 0;
    };

    struct Outputs {
        bool ready = false;     ///< the access is done
        bool undefined = false; ///< with `ready`: there is no such register, or it cannot be written
        std::uint32_t read_data = 0;

        bool message = false; ///< for one cycle: write `message_data` to `message_address`
        std::uint32_t message_vector = 0;
        std::uint64_t message_address = 0;
        std::uint32_t message_data = 0;

        std::uint64_t pending = 0; ///< for the waves
        bool busy = false;         ///< while this is false and no input changes, the clock stands still
    };

    virtual ~MsixRtl() = default;

    virtual Duration clock_period() const = 0;
    /// Applies the inputs and one rising edge, and returns the outputs after it.
    virtual Outputs clock(const Inputs& inputs) = 0;
};

} // namespace rnicsim::pcie
