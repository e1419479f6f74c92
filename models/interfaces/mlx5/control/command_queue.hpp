#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/interfaces/mlx5/control/dispatcher.hpp>

namespace rnicsim::interfaces::hca {

/// The processor that the firmware runs on. It takes commands in the order rung, moves their slots and mailboxes by
/// DMA, and gives them their time. A slot goes back only when no earlier DMA is under way, so software may then free
/// whatever it has destroyed.
class CommandQueue : public Module, public CommandQueueIf {
public:
    static constexpr std::uint32_t longest_message = 4 * MiB;

    adapter::DmaPort dma{"dma"};
    sc_core::sc_port<adapter::FirmwareIf> firmware{"firmware"};
    sc_core::sc_port<EventQueuesIf> events{"events"};

    CommandQueue(const sc_core::sc_module_name& name, Duration command_time, Dispatcher& dispatcher);

    void start(BusAddress queue) override;
    void ring(std::uint32_t slots) override;
    void halt() override;
    void reset() override;

    std::vector<Statistic> statistics() const override;

private:
    /// The command under way.
    struct Job {
        std::uint32_t index = 0;
        mlx5::CommandSlot slot;
        std::vector<std::uint8_t> input;
        std::vector<BusAddress> output_blocks;
        std::optional<std::uint32_t> operand;
        std::string_view name = "a command";
        bool raises_event = false;
    };
    enum class Chain : std::uint8_t { input, output };

    BusAddress slot_address() const { return queue_ + job_.index * sizeof(mlx5::CommandSlot); }
    void take_next();
    void take_slot(const Transaction& read);
    /// Reads the chain's block `number`, or goes on to what follows the chain.
    void follow(Chain chain, std::uint32_t number, std::uint64_t address);
    void take_block(Chain chain, std::uint32_t number, BusAddress address, const Transaction& read);
    void fetch_operand();
    void execute();
    void reject(mlx5::Delivery status, std::string_view rule, std::string detail);
    void ignore(std::string_view rule, std::string detail);
    void give_back(mlx5::Delivery status);

    const Duration command_time_;
    Dispatcher& dispatcher_;
    BusAddress queue_{};
    Fifo<std::uint32_t> rung_; ///< the front is under way
    std::uint32_t owned_ = 0;  ///< a bit for each of them
    Job job_;

    Timer executor_{[this] { execute(); }};

    Resource processor_{*this, "busy"};
    Counter commands_{*this, "commands"};
    Counter refused_{*this, "refused_operations"};
    Probe opcode_{*this, "opcode", 16};
    Probe slot_{*this, "slot", 5};
};

} // namespace rnicsim::interfaces::hca
