#include "traps.hpp"

#include "clocks.hpp"
#include "instruction.hpp"
#include "session.hpp"
#include "spin_probe.hpp"

#include <algorithm>
#include <utility>

#include <sys/auxv.h>

namespace rnicsim::exec {
namespace {

/// Signal handlers read the slots, so they take no lock.
struct WindowSlot {
    std::atomic<bool> taken;
    Window window;
};
std::array<WindowSlot, 4096> window_slots;
std::atomic<std::size_t> window_slots_used;

std::span<WindowSlot> used_slots() { return {window_slots.data(), window_slots_used.load()}; }

bool is_plain_move(ZydisMnemonic mnemonic) {
    static constexpr std::array moves{
        ZYDIS_MNEMONIC_MOV,       ZYDIS_MNEMONIC_MOVNTI,    ZYDIS_MNEMONIC_MOVD,    ZYDIS_MNEMONIC_MOVQ,
        ZYDIS_MNEMONIC_MOVLPS,    ZYDIS_MNEMONIC_MOVAPS,    ZYDIS_MNEMONIC_MOVUPS,  ZYDIS_MNEMONIC_MOVDQA,
        ZYDIS_MNEMONIC_MOVDQU,    ZYDIS_MNEMONIC_MOVNTDQ,   ZYDIS_MNEMONIC_VMOVD,   ZYDIS_MNEMONIC_VMOVQ,
        ZYDIS_MNEMONIC_VMOVAPS,   ZYDIS_MNEMONIC_VMOVUPS,   ZYDIS_MNEMONIC_VMOVDQA, ZYDIS_MNEMONIC_VMOVDQU,
        ZYDIS_MNEMONIC_VMOVDQA64, ZYDIS_MNEMONIC_VMOVDQU64, ZYDIS_MNEMONIC_VMOVNTDQ};
    return std::ranges::find(moves, mnemonic) != moves.end();
}

/// The thread's write-combining buffer.
constinit thread_local Store open_line;
constinit thread_local std::uint64_t open_line_file;

void send_store(const Store& store, std::uint64_t file) {
    if (thread.polling && thread.held_store.size == 0) {
        thread.held_store = store;
        thread.held_file = file;
        thread.held_at = thread_time();
        charge(process.welcome.costs.store);
    } else {
        if (thread.held_store.size != 0) call_idle({});
        call(Call::store, bytes_of(store), file);
    }
}

bool emulate_store(const Window& window, std::uint64_t address, const Instruction& instruction) {
    const auto operands = instruction.operands();
    std::array<std::uint8_t, 64> value{};
    if (!instruction.read(operands[1], value)) return false;
    const std::size_t size = operands[0].size / 8U;
    const std::size_t line_size = open_line.bytes.size();
    const bool continues = open_line_file == window.file && address == open_line.address + open_line.size &&
                           open_line.size + size <= line_size;
    if (open_line.size != 0 && !continues) send_store(std::exchange(open_line, {}), open_line_file);
    if (open_line.size == 0) open_line.address = address;
    open_line_file = window.file;
    std::copy_n(value.begin(), size, &open_line.bytes[open_line.size]);
    open_line.size += size;
    if (!window.combining || (address + size) % line_size == 0 || !instruction.is_followed_by_adjacent_store()) {
        send_store(std::exchange(open_line, {}), window.file);
    }
    return true;
}

bool emulate_load(const Window& window, std::uint64_t address, Instruction& instruction) {
    const auto operands = instruction.operands();
    if (instruction.mnemonic() != ZYDIS_MNEMONIC_MOV) return false;
    if (thread.held_store.size != 0) call_idle({});
    const Answer answer = call(Call::load, bytes_of(Store{address, operands[1].size / 8U}), window.file);
    return answer.error == 0 && instruction.write(operands[0], answer.value);
}

/// MOVDIR64B copies a whole cache line from memory.
void emulate_line_store(const Window& window, std::uint64_t address, const Instruction& instruction) {
    Store line{address, sizeof(Store::bytes)};
    const auto* source = reinterpret_cast<const std::uint8_t*>(instruction.address_of(instruction.operands()[1]));
    std::copy_n(source, line.size, line.bytes.begin());
    send_store(line, window.file);
}

bool emulate_access(const Window& window, std::uintptr_t address, ucontext_t& context) {
    Instruction instruction(context);
    const std::uint64_t bus_address = window.bus_address + (address - window.start);
    if (instruction.mnemonic() == ZYDIS_MNEMONIC_MOVDIR64B) {
        emulate_line_store(window, bus_address, instruction);
        instruction.skip();
        return true;
    }
    if (!is_plain_move(instruction.mnemonic())) return false;
    const bool done = instruction.operands()[0].type == ZYDIS_OPERAND_TYPE_MEMORY
                          ? emulate_store(window, bus_address, instruction)
                          : emulate_load(window, bus_address, instruction);
    if (done) instruction.skip();
    return done;
}

/// The C library reads the real clocks through the vDSO for purposes of its own.
bool is_in_vdso(std::uintptr_t address) {
    constexpr std::uintptr_t most_vdso_bytes = 8192;
    return address - getauxval(AT_SYSINFO_EHDR) < most_vdso_bytes;
}

bool emulate_cycle_counter(ucontext_t& context) {
    Instruction instruction(context);
    const bool with_processor = instruction.mnemonic() == ZYDIS_MNEMONIC_RDTSCP;
    if (!with_processor && instruction.mnemonic() != ZYDIS_MNEMONIC_RDTSC) return false;
    greg_t* registers = context.uc_mcontext.gregs;
    const std::uint64_t cycles = is_in_vdso(registers[REG_RIP]) ? real_cycles() : simulated_cycles();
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
    abandon_probe(context);
    if (fault.si_code == SI_KERNEL) return process.simulated_clocks && emulate_cycle_counter(context);
    const auto address = reinterpret_cast<std::uintptr_t>(fault.si_addr);
    for (const WindowSlot& slot : used_slots()) {
        if (address - slot.window.start < slot.window.length) return emulate_access(slot.window, address, context);
    }
    return false;
}

} // namespace rnicsim::exec
