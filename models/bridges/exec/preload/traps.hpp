/// Instructions that are made to fault and are then carried out here: loads from and stores to a device's pages, and
/// RDTSC.
#pragma once

#include <cstdint>

#include <signal.h>
#include <ucontext.h>

namespace rnicsim::exec {

/// Pages of the process that stand for device memory.
struct Window {
    std::uintptr_t start = 0;
    std::uint64_t length = 0;
    std::uint64_t file = 0;
    std::uint64_t bus_address = 0;
    bool combining = false;
};

/// False if the process has too many.
bool add_window(const Window& window);
void remove_windows(std::uintptr_t start, std::uint64_t length);

/// False if the fault is the program's own.
bool emulate_fault(const siginfo_t& fault, ucontext_t& context);

} // namespace rnicsim::exec
