#pragma once

#include <rnicsim/adapter/event_ring_engine.hpp>
#include <rnicsim/adapter/register_block.hpp>
#include <rnicsim/device/firmware.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

/// The processor that the firmware runs on: it moves the shared region, commands, page directories and replies by
/// DMA, and gives them their time. An operation ends only when no earlier DMA is under way, so software may then
/// free whatever it has destroyed.
class CommandProcessor : public Module, public RegisterTarget {
public:
    DmaPort dma{"dma"};
    std::function<void()> interrupt;
    /// Runs just before the firmware changes anything.
    std::function<void()> before_change;
    /// Gets the number of each command, from 1. One for which it returns true fails without being looked at.
    std::function<bool(std::uint64_t)> should_fail;

    struct Parameters {
        Duration command_time = 2us;
        void declare(ParameterList& list);
    };

    CommandProcessor(const sc_core::sc_module_name& name, const Parameters& parameters, HostInterface& interface,
                     device::Firmware& firmware, EventRingEngine& async_ring, EventRingEngine& notification_ring);

    void load_shared_region(BusAddress address, Done done) override;
    void control(DeviceControl operation, Done done) override;
    void run_command(Done done) override;
    /// Abandons the operation under way and destroys every object.
    void reset();
    std::uint64_t commands_taken() const { return commands_.value(); }

    std::vector<Statistic> statistics() const override;

private:
    enum class State : std::uint8_t { unloaded, loaded, active };

    void begin(std::string subject, Done done);
    /// Runs one step of the operation; a Refusal ends the operation.
    void attempt(const std::function<void()>& step);
    void read_then(BusAddress address, std::size_t size, std::string_view what, std::function<void(ConstBytes)> next);
    void walk_then(std::vector<PageDirectory> directories, std::function<void()> next);
    void execute();
    void finish(const Reply& reply);
    void enter(State state);
    void report_leftovers() const;

    Parameters parameters_;
    HostInterface& interface_;
    device::Firmware& firmware_;
    EventRingEngine& async_ring_;
    EventRingEngine& notification_ring_;
    State state_ = State::unloaded;
    SharedRegion region_;

    // The operation under way.
    std::string subject_;
    Done done_;
    std::vector<std::uint8_t> slot_; ///< the command as the driver wrote it; empty in other operations
    Command command_;
    std::vector<PageList> pages_;
    Timer executor_{[this] { attempt([this] { execute(); }); }};

    Resource processor_{*this, "busy"};
    Counter commands_{*this, "commands"};
    Counter refused_{*this, "refused_operations"};
    Probe state_probe_;
    Probe command_probe_;
};

} // namespace rnicsim::adapter
