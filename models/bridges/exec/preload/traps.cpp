#include "traps.hpp"

#include "clocks.hpp"
#include "direct_queues.hpp"
#include "readable.hpp"
#include "session.hpp"
#include "signals.hpp"
#include "spin_probe.hpp"
#include "vdso.hpp"
#include "write_combiner.hpp"

#include <cerrno>
#include <cstdio>

#include <unistd.h>

namespace rnicsim::exec {
namespace {

/// Signal handlers read the slots, so they take no lock.
struct WindowSlot {
    std::atomic<bool> taken;
    Window window;
};
std::array<WindowSlot, 32768> window_slots;
std::atomic<std::size_t> window_slots_used;

std::span<WindowSlot> used_slots() { return {window_slots.data(), window_slots_used.load()}; }

/// Holds stores only while the next one, to the same window, is certain to come.
constinit thread_local WriteCombiner combiner;

void send_held_store() {
    if (thread.held_store.size == 0) return;
    charge(process.welcome.costs.store);
    call_idle({});
}

void send_store(const Store& store, std::uint64_t file) {
    if (thread.polling && thread.held_store.size == 0) {
        thread.held_store = store;
        thread.held_file = file;
        thread.held_at = thread_time();
    } else {
        send_held_store();
        call(Call::store, bytes_of(store), file);
    }
}

bool is_inside(const Window& window, const MemoryWrite& write) {
    const std::uint64_t offset = write.address - window.start;
    return write.enables == 0 || (offset + std::countr_zero(write.enables) < window.length &&
                                  offset + std::bit_width(write.enables) <= window.length);
}

/// In a `burst`, the thread is certain to store to the window again before any fence.
enum class Outcome : std::uint8_t { refused, done, burst };

Outcome emulate_access(const Window& window, Instruction& instruction) {
    const auto on_bus = [&](std::uint64_t address) { return window.bus_address + (address - window.start); };
    const auto send = [&](const Store& store) { send_store(store, window.file); };
    const std::optional<MemoryRead> read = read_of(instruction);
    std::optional<MemoryWrite> write = write_of(instruction);
    if (write ? !is_inside(window, *write) : !read) return Outcome::refused;
    instruction.remember();

    if (read) {
        combiner.drain(send);
        send_held_store();
        const Answer answer = call(Call::load, bytes_of(Store{on_bus(read->address), read->size}), window.file);
        if (answer.error != 0) return Outcome::refused;
        finish_read(instruction, answer.value);
        if (!write) instruction.skip();
    }
    // A string instruction that leaves the window goes on by itself.
    while (write && is_inside(window, *write)) {
        const MemoryWrite moved{on_bus(write->address), write->enables, write->bytes};
        // A memcpy() of one vector's length stores it twice.
        if (!combiner.holds(moved)) charge_for_doorbell(*write);
        combiner.add(moved, send);
        if (!window.combining) combiner.drain(send);
        write = instruction.step() ? write_of(instruction) : std::nullopt;
    }
    if (window.combining && instruction.store_comes_next(window.start, window.length)) return Outcome::burst;
    combiner.drain(send);
    return Outcome::done;
}

/// The page that the current burst has been found to be able to read.
constinit thread_local std::optional<std::uint64_t> source_page;

bool may_read_source(const MemoryRead& read) {
    constexpr std::uint64_t bytes_of_a_page = 4096;
    const std::uint64_t page = read.address - read.address % bytes_of_a_page;
    if (read.address + read.size - page > bytes_of_a_page) return false;
    if (page != source_page && !is_readable(reinterpret_cast<const void*>(page))) return false;
    source_page = page;
    return true;
}

/// Saves a trap for each further store of a copy. It stops short of whatever could fault, which the thread then does
/// itself.
void follow_burst(const Window& window, ucontext_t& context) {
    source_page.reset();
    for (;;) {
        Instruction next(context);
        if (carry_out_move(next, may_read_source)) continue;
        if (!is_plain_store(next) || emulate_access(window, next) != Outcome::burst) return;
    }
}

bool emulate_or_explain(const Window& window, ucontext_t& context) {
    Instruction instruction(context);
    const Outcome outcome = emulate_access(window, instruction);
    if (outcome == Outcome::burst) follow_burst(window, context);
    if (outcome != Outcome::refused) return true;
    dprintf(STDERR_FILENO, "rnicsim exec: %s (%d): the device's pages do not take the %s at %#llx\n",
            program_invocation_short_name, getpid(), ZydisMnemonicGetString(instruction.mnemonic()),
            context.uc_mcontext.gregs[REG_RIP]);
    return false;
}

bool emulate_cycle_counter(ucontext_t& context) {
    Instruction instruction(context);
    const bool with_processor = instruction.mnemonic() == ZYDIS_MNEMONIC_RDTSCP;
    if (!with_processor && instruction.mnemonic() != ZYDIS_MNEMONIC_RDTSC) return false;
    instruction.remember();
    greg_t* registers = context.uc_mcontext.gregs;
    const std::uint64_t cycles = is_in_kernel_vdso(registers[REG_RIP]) ? real_cycles() : simulated_cycles();
    registers[REG_RAX] = static_cast<greg_t>(cycles & 0xffffffff);
    registers[REG_RDX] = static_cast<greg_t>(cycles >> 32);
    if (with_processor) registers[REG_RCX] = 0;
    instruction.skip();
    return true;
}

} // namespace

bool add_window(const Window& window) {
    for (std::size_t i = 0; i < window_slots.size(); ++i) {
        if (window_slots[i].taken.exchange(true)) continue;
        window_slots[i].window = window;
        std::size_t used = window_slots_used;
        while (used <= i && !window_slots_used.compare_exchange_weak(used, i + 1)) {
        }
        return true;
    }
    return false;
}

void remove_windows(std::uintptr_t start, std::uint64_t length) {
    for (WindowSlot& slot : used_slots()) {
        if (slot.window.length == 0 || slot.window.start - start >= length) continue;
        slot.window = {};
        slot.taken = false;
    }
}

bool emulate_fault(const siginfo_t& fault, ucontext_t& context) {
    const SignalsHeld::ByHandler held;
    abandon_probe(context);
    thread_time(); // charges for the computing up to here
    if (fault.si_code == SI_KERNEL) return process.simulated_clocks && emulate_cycle_counter(context);
    const auto address = reinterpret_cast<std::uintptr_t>(fault.si_addr);
    for (const WindowSlot& slot : used_slots()) {
        if (address - slot.window.start < slot.window.length) return emulate_or_explain(slot.window, context);
    }
    return step_through_cq(fault, context);
}

} // namespace rnicsim::exec
