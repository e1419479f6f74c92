#include <rnicsim/exec/processes/shared_clock.hpp>

#include <rnicsim/tlm/module.hpp>

#include <fcntl.h>
#include <sys/mman.h>

namespace rnicsim::exec {

SharedClock::SharedClock()
    : file_(checked(memfd_create("rnicsim-clock", MFD_CLOEXEC | MFD_ALLOW_SEALING), "share memory")) {
    checked(ftruncate(file_.get(), sizeof(SharedPage)), "share memory");
    fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
    void* page = mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    checked(page == MAP_FAILED ? -1 : 0, "share memory");
    page_ = new (page) SharedPage{};
}

SharedClock::~SharedClock() { munmap(page_, sizeof(SharedPage)); }

FileDescriptor SharedClock::share() const { return FileDescriptor(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)); }

void SharedClock::publish() {
    // Loosely timed stages run ahead of the threads.
    published_ =
        std::max(published_, SimulationContext::outermost().settings.timing == Timing::lt ? kernel_time() : now());
    // A needless store would take the cache line from the programs.
    if (page_->now != published_.count()) page_->now.store(published_.count(), std::memory_order_release);
}

} // namespace rnicsim::exec
