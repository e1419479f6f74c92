/// The simulator cannot pin a program's pages, so it is told when they go, and then keeps DMA from whatever takes
/// their place.
#pragma once

#include "session.hpp"

namespace rnicsim::exec {

/// Made before a call that may give up pages, and told afterwards what the call did.
class Unmapping {
public:
    Unmapping() : pins_before_(process.joined ? process.shared->pins.count() : 0) {}

    /// Takes the result and the arguments of any system call, in the kernel's order.
    void note_call(long system_call, std::uintptr_t result, const std::array<std::uintptr_t, 4>& arguments) const;
    /// Both ends are rounded up to a page.
    void note(std::uintptr_t start, std::uintptr_t end, Unmap::Kind kind = Unmap::Kind::unmapped) const;

private:
    std::uint64_t pins_before_;
};

/// mmap() for anything but a device.
void* map_memory(void* address, std::size_t length, int protection, int flags, int descriptor, off_t offset);

} // namespace rnicsim::exec
