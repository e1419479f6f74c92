/// The stand-ins for /dev/infiniband/*. What is written to them goes to the simulator unread.
#pragma once

#include <cstdint>
#include <string_view>

#include <sys/socket.h>

namespace rnicsim::exec {

int open_device(std::string_view name, int flags);

/// The simulator's name for the device behind a descriptor, or 0 if it is something else.
std::uint64_t device_behind(int descriptor);

ssize_t write_to_device(int descriptor, std::uint64_t device, const void* data, std::size_t size);

} // namespace rnicsim::exec
