#pragma once

#include <rnicsim/exec/processes/process.hpp>

namespace rnicsim::exec {

/// Pages that the kernel allocates, a program maps, and the adapter reaches by DMA.
class SharedMemory : public host::Backing {
public:
    /// Throws a Refusal if the machine has no memory or descriptor to spare. `cq` is as for a Process::Pin.
    SharedMemory(host::Memory& bus, Process& process, std::uint64_t size, Use use, std::uint64_t cq = 0);
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;
    ~SharedMemory() override;

    Bytes bytes() const { return bytes_; }
    std::vector<BusAddress> pages() const;
    /// For the program's one mmap().
    FileDescriptor take_file() { return std::move(file_); }

private:
    std::uint64_t bus_base() const;
    bool read(std::uint64_t offset, Bytes data) override;
    bool write(std::uint64_t offset, ConstBytes data, Time at) override;

    host::Memory& bus_;
    std::shared_ptr<Process> process_;
    Use use_;
    std::uint64_t cq_;
    FileDescriptor file_;
    Bytes bytes_;
};

} // namespace rnicsim::exec
