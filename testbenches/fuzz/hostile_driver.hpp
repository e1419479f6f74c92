#pragma once

#include "forwarding_machine.hpp"
#include "input.hpp"

#include <rnicsim/driver/verbs.hpp>

namespace rnicsim::fuzz {

/// Spoils what the driver has just written, before the adapter is told of it. So each interface's commands, page
/// tables, descriptors and doorbells are fuzzed from valid ones, without any knowledge of their layouts.
class TamperingMachine final : public ForwardingMachine {
public:
    using ForwardingMachine::ForwardingMachine;

    /// At the next write to the device, `input` spoils that write and the cache lines that have changed until then.
    void arm(Input& input);
    /// Does so now, if no write has come.
    void disarm() { spoil_memory(); }
    /// One of the driver's allocations.
    Bytes pick(std::size_t choice) const;

    void write_mmio(BusAddress address, ConstBytes data) override;
    void write_combined(BusAddress address, ConstBytes data) override;
    driver::DmaRange allocate(std::size_t size) override;
    void free(const driver::DmaRange& range) override;

private:
    struct Allocation {
        Bytes bytes;
        std::vector<std::uint8_t> before;
    };

    Input* spoil_memory();
    std::vector<std::uint8_t> spoiled(ConstBytes write);

    std::map<BusAddress, Allocation> allocations_;
    Input* input_ = nullptr;
};

/// The reference driver sets queues up. The input then has it post and run commands, spoiled or not, scribbles on its
/// memory, and writes to registers, doorbells and configuration space.
class HostileDriver {
public:
    HostileDriver(driver::Machine& machine, std::uint32_t ipv4);
    HostileDriver(const HostileDriver&) = delete;
    HostileDriver& operator=(const HostileDriver&) = delete;

    void step(Input& input);
    /// Must come before the end. False if a function-level reset does not bring the adapter back.
    bool restart();

    /// Lists of steps which, between them, take every kind.
    static std::vector<std::vector<Seed>> examples();

private:
    enum Step : std::uint8_t { scribble, bar, config, send, receive, run, new_qp, wait, poll, arm, interrupts, steps };
    static constexpr std::uint8_t spoiling = 0x80;

    BusAddress bar_address(unsigned index);
    void write_to_bar(Input& input);
    void enable_interrupts();
    void add_qp(std::uint8_t kind);
    void post_send(std::uint8_t which, std::uint8_t choice, std::uint8_t size);
    void post_receive(std::uint8_t which, std::uint8_t size);
    Command valid_command(std::uint8_t code, std::uint8_t choice);
    bool offers(std::uint32_t feature) const { return (device_.capabilities().features & feature) != 0; }

    TamperingMachine machine_;
    driver::Device device_;
    driver::ProtectionDomain pd_{device_};
    driver::CompletionQueue cq_{device_, 16};
    driver::HostBuffer buffer_{machine_, 3 * page_size};
    driver::PageTables tables_{machine_, buffer_.pages()};
    driver::MemoryRegion region_{pd_, buffer_};
    std::optional<driver::SharedReceiveQueue> srq_;
    std::optional<driver::MemoryWindow> window_;
    std::optional<driver::MemoryRegion> fast_;
    std::deque<driver::QueuePair> qps_; ///< each connected to itself
    std::optional<driver::AddressHandle> address_;
    std::vector<std::shared_ptr<void>> rings_; ///< of queues that bare commands have made
    bool trusts_memory_ = true;                ///< the driver's own reading of completions is not under test
};

} // namespace rnicsim::fuzz
