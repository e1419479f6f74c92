#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/command_queue.hpp>

namespace rnicsim::interfaces::hca {
namespace {

using mlx5::Delivery;

constexpr std::size_t bytes_in_slot = sizeof(mlx5::CommandSlot::input);
constexpr std::size_t bytes_in_block = sizeof(mlx5::MailboxBlock::data);
constexpr std::uint32_t shortest_message = 8;

} // namespace

CommandQueue::CommandQueue(const sc_core::sc_module_name& name, Duration command_time, Dispatcher& dispatcher)
    : Module(name), command_time_(command_time), dispatcher_(dispatcher) {}

std::vector<Statistic> CommandQueue::statistics() const {
    std::vector<Statistic> result = Module::statistics();
    if (sc_core::sc_get_status() == sc_core::SC_ELABORATION) return result;
    for (const auto& [kind, count] : dispatcher_.census()) result.push_back({kind, {}, static_cast<double>(count)});
    return result;
}

void CommandQueue::start(BusAddress queue) {
    // A driver that starts over without a reset, as after kexec, must not inherit rings in memory that is gone.
    reset();
    queue_ = queue;
}

void CommandQueue::halt() {
    dma.cancel(this);
    executor_.cancel();
    rung_.clear();
    owned_ = 0;
    opcode_.set(0);
}

void CommandQueue::reset() {
    halt();
    firmware->quiesce();
    dispatcher_.reset();
}

void CommandQueue::ring(std::uint32_t slots) {
    if (const std::uint32_t again = slots & owned_; again != 0) {
        diagnose({"command-delivery", fmt::format("command slot {}", std::countr_zero(again)),
                  "its doorbell was rung again before its command was done", "ignored"});
    }
    const bool was_idle = rung_.empty();
    for (std::uint32_t fresh = slots & ~owned_; fresh != 0; fresh &= fresh - 1) rung_.push(std::countr_zero(fresh));
    owned_ |= slots;
    if (was_idle) take_next();
}

void CommandQueue::take_next() {
    if (rung_.empty()) return;
    job_ = {.index = rung_.front(), .raises_event = events->takes_commands()};
    slot_.set(job_.index);
    dma.read(
        slot_address(), sizeof job_.slot, [this](Transaction& read) { take_slot(read); }, this);
}

void CommandQueue::take_slot(const Transaction& read) {
    if (!read.is_response_ok())
        return ignore("dma-unmapped", fmt::format("the slot at {:#x} cannot be read", raw(slot_address())));
    const auto& slot = job_.slot = load<mlx5::CommandSlot>(read.get_data_ptr());
    if ((slot.status_and_owner & mlx5::CommandSlot::owned_by_adapter) == 0)
        return ignore("doorbell-early", "its doorbell was rung, but its ownership bit is still software's");
    ++commands_;
    job_.name = dispatcher_.name_of(slot.input);
    opcode_.set(mlx5::get(slot.input, mlx5::header::opcode));
    if (slot.type != mlx5::CommandSlot::pcie_transport)
        return reject(Delivery::bad_type, "command-delivery", fmt::format("its type is {}, not 7", slot.type));
    for (const auto& [length, status] : {std::pair{+slot.input_length, Delivery::bad_input_length},
                                         std::pair{+slot.output_length, Delivery::bad_output_length}}) {
        if (length >= shortest_message && length <= longest_message) continue;
        return reject(status, "command-delivery",
                      fmt::format("its {} has {} bytes, not {} to {}",
                                  status == Delivery::bad_input_length ? "input" : "output", length, shortest_message,
                                  longest_message));
    }
    job_.input.assign(slot.input.begin(), slot.input.end());
    follow(Chain::input, 0, slot.input_mailbox);
}

// The output's chain is followed first too, so that a command whose answer could not be given is not carried out.
void CommandQueue::follow(Chain chain, std::uint32_t number, std::uint64_t address) {
    const bool is_input = chain == Chain::input;
    if (bytes_in_slot + number * bytes_in_block >= (is_input ? job_.slot.input_length : job_.slot.output_length)) {
        return is_input ? follow(Chain::output, 0, job_.slot.output_mailbox) : fetch_operand();
    }
    if (address == 0 || address % mlx5::MailboxBlock::alignment != 0) {
        return reject(is_input ? Delivery::bad_input_pointer : Delivery::bad_output_pointer, "command-delivery",
                      fmt::format("block {} of its {} is at {:#x}, which is {}", number, is_input ? "input" : "output",
                                  address, address == 0 ? "the chain's end" : "no multiple of 512"));
    }
    const BusAddress block{address};
    dma.read(
        block, sizeof(mlx5::MailboxBlock),
        [this, chain, number, block](Transaction& read) { take_block(chain, number, block, read); }, this);
}

void CommandQueue::take_block(Chain chain, std::uint32_t number, BusAddress address, const Transaction& read) {
    const bool is_input = chain == Chain::input;
    const auto place = [&] {
        return fmt::format("block {} of its {}, at {:#x},", number, is_input ? "input" : "output", raw(address));
    };
    if (!read.is_response_ok()) {
        return reject(is_input ? Delivery::bad_input_pointer : Delivery::bad_output_pointer, "dma-unmapped",
                      place() + " cannot be read");
    }
    const auto block = load<mlx5::MailboxBlock>(read.get_data_ptr());
    if (block.number != number) {
        return reject(Delivery::bad_block_number, "command-delivery",
                      fmt::format("{} calls itself block {}", place(), +block.number));
    }
    if (block.token != job_.slot.token) {
        return reject(Delivery::bad_token, "command-delivery",
                      fmt::format("{} has the token {}, and the slot {}", place(), block.token, job_.slot.token));
    }
    if (is_input) {
        job_.input.insert(job_.input.end(), block.data.begin(), block.data.end());
    } else {
        job_.output_blocks.push_back(address);
    }
    follow(chain, number + 1, block.next);
}

void CommandQueue::fetch_operand() {
    job_.input.resize(job_.slot.input_length);
    const auto work = [this] { executor_.wake_at(processor_.occupy(now(), command_time_)); };
    const std::optional<BusAddress> address = dispatcher_.operand_of(job_.input);
    if (!address) return work();
    const auto take = [this, work](Transaction& read) {
        if (read.is_response_ok()) job_.operand = load<std::uint32_t>(read.get_data_ptr());
        work();
    };
    dma.read(*address, sizeof(std::uint32_t), take, this);
}

void CommandQueue::execute() {
    std::vector<std::uint8_t> output(job_.slot.output_length);
    Message message(job_.input, output);
    message.operand = job_.operand;
    const bool strikes = firmware->accept_command() != Error::none;
    firmware->quiesce();
    // Software may use an object's number again, so nothing that names it may come after the answer.
    if (job_.name.starts_with("DESTROY")) events->drain();
    const Dispatcher::Outcome outcome = strikes ? Dispatcher::internal_error(message) : dispatcher_.run(message);
    if (logging()) {
        const std::string fields = message.main_fields();
        log("{}{}{}{}: {}", job_.name, outcome.subject.empty() ? "" : " " + outcome.subject, fields.empty() ? "" : " ",
            fields, outcome.status);
    }
    if (outcome.refusal) {
        ++refused_;
        diagnose({outcome.refusal->rule,
                  outcome.subject.empty() ? std::string(job_.name) : fmt::format("{} {}", job_.name, outcome.subject),
                  outcome.refusal->what(), fmt::format("refused with the status {}", outcome.status)});
    }
    if (message.warning)
        diagnose({message.warning->first, std::string(job_.name), message.warning->second, "carried out"});

    ConstBytes rest = output;
    const auto take = [&rest](std::size_t most) {
        const ConstBytes part = rest.first(std::min(rest.size(), most));
        rest = rest.subspan(part.size());
        return part;
    };
    dma.write(slot_address() + offsetof(mlx5::CommandSlot, output), take(bytes_in_slot));
    for (const BusAddress block : job_.output_blocks) dma.write(block, take(bytes_in_block));
    give_back(Delivery::ok);
}

void CommandQueue::reject(Delivery status, std::string_view rule, std::string detail) {
    ++refused_;
    diagnose({rule, fmt::format("{} in slot {}", job_.name, job_.index), std::move(detail),
              fmt::format("not carried out; the delivery status is {:#x}", raw(status))});
    give_back(status);
}

void CommandQueue::ignore(std::string_view rule, std::string detail) {
    ++refused_;
    diagnose({rule, fmt::format("command slot {}", job_.index), std::move(detail), "it is never answered"});
    owned_ &= ~(1U << rung_.pop());
    take_next();
}

void CommandQueue::give_back(Delivery status) {
    const auto end = [this, status](Transaction&) {
        const auto last_byte = static_cast<std::uint8_t>(raw(status) << 1);
        dma.write(slot_address() + offsetof(mlx5::CommandSlot, status_and_owner), bytes_of(last_byte));
        owned_ &= ~(1U << rung_.pop());
        opcode_.set(0);
        if (job_.raises_event) events->command_done(job_.index, job_.name);
        take_next();
    };
    dma.fence(end, this);
}

} // namespace rnicsim::interfaces::hca
