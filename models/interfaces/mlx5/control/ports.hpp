/// The interfaces between the modules of the firmware control plane.
#pragma once

#include <rnicsim/abi/mlx5_firmware.hpp>
#include <rnicsim/device/hardware.hpp>

#include <systemc>

namespace rnicsim::interfaces::hca {

class HealthIf : public virtual sc_core::sc_interface {
public:
    /// False from a fatal error or a reset until the driver has set the command queue again.
    virtual bool running() const = 0;
    virtual void fail() = 0;
};

class CommandQueueIf : public virtual sc_core::sc_interface {
public:
    /// Destroys every object first.
    virtual void start(BusAddress queue) = 0;
    /// A bit for each slot.
    virtual void ring(std::uint32_t slots) = 0;
    /// No command is answered any more.
    virtual void halt() = 0;
    /// Halts, and destroys every object.
    virtual void reset() = 0;
};

inline constexpr std::uint32_t log_most_eq_entries = 22;

struct EqSpec {
    RingSpec ring;
    device::PageList pages;
    std::uint64_t events = 0; ///< a bit for each EventCode that it takes; none in an EQ for completions
    std::uint32_t uar = 0;
    std::uint32_t vector = 0;
};

class EventQueuesIf : public virtual sc_core::sc_interface {
public:
    /// Both may throw a device::Refusal.
    virtual std::uint32_t create(EqSpec spec) = 0;
    virtual void destroy(std::uint32_t eq) = 0;
    /// Null if there is no such EQ.
    virtual const EqSpec* find(std::uint32_t eq) const = 0;
    virtual std::vector<std::uint32_t> numbers() const = 0;

    /// Whether an EQ takes the completions of commands.
    virtual bool takes_commands() const = 0;
    virtual void command_done(std::uint32_t slot, std::string_view name) = 0;
    /// An object is being destroyed: write out now any entries that are held back.
    virtual void drain() = 0;
};

} // namespace rnicsim::interfaces::hca
