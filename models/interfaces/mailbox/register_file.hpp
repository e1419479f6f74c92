#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/interfaces/mailbox/register_block.hpp>
#include <rnicsim/pcie/register_socket.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::interfaces {

/// A register beyond `control_registers`. Its access needs the matching functions.
struct ExtraRegister {
    std::string name;
    std::uint32_t offset = 0;
    Access access = Access::read_write;
    std::function<std::uint32_t()> read{};
    std::function<void(std::uint32_t)> write{};
};

/// The model's own RegisterBlock. Accesses are served in order, and wait while an earlier one's operation runs: so
/// reading ERR waits for the command.
class RegisterFile : public RegisterBlock {
public:
    pcie::RegisterSocket registers;
    adapter::DmaPort dma{"dma"};

    struct Parameters {
        std::uint32_t version = 0;
        MacAddress mac{};
        Pace pace{};
        /// If not, a write is answered when it is served, and that to DSRHIGH when the capabilities are in memory.
        bool posted_writes = true;
        std::vector<ExtraRegister> extras{};
        std::uint64_t bar_size = 4096;
    };

    /// Throws InputError for an extra register that could not be reached.
    RegisterFile(const sc_core::sc_module_name& name, Parameters parameters);

    Sockets sockets() override { return {registers, &dma.socket}; }
    void interrupt(InterruptCause cause) override;
    void reset_function() override;
    std::optional<std::string> mask_holding(InterruptCause cause) const override;
    std::optional<std::string_view> unread_answer() const override;

private:
    void start_of_simulation() override { mask_probe_.set(mask_); }
    void check_extras() const;
    void serve();
    void access(Payload& payload, Time at);
    std::uint32_t read(std::size_t row);
    void write(std::size_t row, std::uint32_t value);
    OperationIf::Done begin_operation();
    void add_causes(std::uint32_t bits);
    void signal_causes();
    void mask_interrupts();

    const Parameters parameters_;
    const std::vector<Register> rows_;
    const std::vector<std::string_view> probe_names_;
    MacAddress mac_ = parameters_.mac;
    std::uint32_t region_low_ = 0;
    std::uint32_t error_ = 0;
    std::uint32_t causes_ = 0;
    std::uint32_t mask_ = ~0U;

    bool uses_intx_ = false;     ///< IMR has been opened without MSI-X
    bool polls_answers_ = false; ///< a command has come while the interrupt of an earlier one was held back
    bool answer_untold_ = false; ///< the last command has had no interrupt, and ERR has not been read
    bool legacy_pending_ = false;
    bool busy_ = false;
    Payload* held_write_ = nullptr;
    Fifo<std::pair<Payload*, Time>>
        waiting_; ///< with when each came, which in `lt` may be after the stage that serves it
    Pipeline pipeline_{*this, parameters_.pace};
    TimedQueue<Payload*> arrivals_{StageOrder{1}, [this](Payload* payload) {
                                       waiting_.push({payload, now()});
                                       serve();
                                   }};
    Timer resume_{StageOrder{2}, [this] { serve(); }};

    Counter reads_{*this, "register_reads"};
    Counter writes_{*this, "register_writes"};
    Counter legacy_interrupts_{*this, "legacy_interrupts"};
    Probe accessed_{*this, "register", static_cast<unsigned>(std::bit_width(rows_.size())), probe_names_};
    Probe written_{*this, "write", 1};
    Probe value_{*this, "value", 32};
    Probe busy_probe_{*this, "busy", 1};
    Probe mask_probe_{*this, "imr", 32};
    Probe causes_probe_{*this, "icr", interrupt_vectors};
};

} // namespace rnicsim::interfaces
