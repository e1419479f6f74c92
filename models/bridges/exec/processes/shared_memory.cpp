#include <rnicsim/exec/processes/shared_memory.hpp>

#include <rnicsim/exec/result.hpp>

#include <fcntl.h>
#include <sys/mman.h>

namespace rnicsim::exec {

SharedMemory::SharedMemory(host::Memory& bus, Process& process, std::uint64_t size, Use use, std::uint64_t cq)
    : bus_(bus), process_(process.shared_from_this()), use_(use), cq_(cq),
      file_(memfd_create("rnicsim-queue", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
    size = round_up(size, page_size);
    require(file_ && ftruncate(file_.get(), static_cast<off_t>(size)) == 0 &&
                fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0,
            ENOMEM);
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    require(start != MAP_FAILED, ENOMEM);
    bytes_ = {static_cast<std::uint8_t*>(start), size};
    if (bus_.map(bus_base(), size, *this)) return;
    munmap(start, size);
    throw Refusal{ENOMEM};
}

SharedMemory::~SharedMemory() {
    bus_.unmap(bus_base());
    munmap(bytes_.data(), bytes_.size());
}

// Our own address for the pages is unique, and this range of the bus lies below the processes'.
std::uint64_t SharedMemory::bus_base() const { return (1ULL << 62) + reinterpret_cast<std::uintptr_t>(bytes_.data()); }

std::vector<BusAddress> SharedMemory::pages() const {
    std::vector<BusAddress> pages(bytes_.size() / page_size);
    for (std::size_t page = 0; page < pages.size(); ++page) pages[page] = BusAddress{bus_base() + page * page_size};
    return pages;
}

bool SharedMemory::read(std::uint64_t offset, Bytes data) {
    std::ranges::copy(bytes_.subspan(offset, data.size()), data.begin());
    return true;
}

bool SharedMemory::write(std::uint64_t offset, ConstBytes data, Time at) {
    process_->note_write(bus_base() + offset, data.size(), use_, cq_, at);
    std::ranges::copy(data, &bytes_[offset]);
    return true;
}

} // namespace rnicsim::exec
