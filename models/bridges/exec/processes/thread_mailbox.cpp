#include <rnicsim/exec/processes/thread_mailbox.hpp>

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

namespace rnicsim::exec {

ThreadMailbox::~ThreadMailbox() {
    if (exists()) munmap(shared_, sizeof(Mailbox));
}

Result ThreadMailbox::create(int thread_id) {
    FileDescriptor file(memfd_create("rnicsim-mailbox", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || ftruncate(file.get(), sizeof(Mailbox)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return {ENOMEM};
    void* page = mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (page == MAP_FAILED) return {ENOMEM};
    shared_ = new (page) Mailbox{};
    thread_id_ = thread_id;
    return {.descriptor = std::move(file)};
}

void ThreadMailbox::expect(int own_core) {
    is_expecting_ = true;
    set_hint(shared_->simulator_core, own_core);
    set_hint(shared_->others_run, 0);
    shared_->request.open();
}

bool ThreadMailbox::stop_expecting() {
    if (std::exchange(is_expecting_, false)) has_request_ = shared_->request.close();
    return has_request_;
}

bool ThreadMailbox::take(Request& request) {
    has_request_ = false;
    static_cast<RequestHeader&>(request) = shared_->request.header;
    // Keeps the compiler from reading the shared size again in place of the copy.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (request.size > shared_->request.payload.size()) return false;
    std::copy_n(shared_->request.payload.begin(), request.size, request.payload.begin());
    return true;
}

bool ThreadMailbox::deliver(const ReplyHeader& header, const Result& result) {
    if (!exists()) return false;
    was_awake_ = !result.descriptor && shared_->reply.offer(header, result.payload);
    if (!was_awake_) ask_to_sleep();
    return was_awake_;
}

void ThreadMailbox::move_from(int core) const {
    cpu_set_t allowed;
    if (sched_getaffinity(thread_id_, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(thread_id_, sizeof others, &others) != 0) return;
    // The thread is in a call, but one of its siblings may have set its affinity meanwhile.
    cpu_set_t present;
    if (sched_getaffinity(thread_id_, sizeof present, &present) != 0 || CPU_EQUAL(&present, &others))
        sched_setaffinity(thread_id_, sizeof allowed, &allowed);
}

} // namespace rnicsim::exec
