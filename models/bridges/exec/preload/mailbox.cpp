#include "mailbox.hpp"

#include <rnicsim/abi/exec_mailbox.hpp>

#include <utility>

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

// The thread has no real clock but by a system call, so it counts its looks. They last about 100 us.
constexpr unsigned most_looks = 4096;
constexpr unsigned looks_per_yield = 16;

constexpr std::size_t mailbox_bytes = 4096;

/// The kernel clears the first page in a child, even one that no fork handler runs in, and leaves the second out.
struct Pages {
    alignas(mailbox_bytes) bool are_ours;
    bool has_interrupted; ///< in the latest message
    bool reply_is_open;
    alignas(mailbox_bytes) Mailbox mailbox;
};
constinit thread_local Pages* pages = nullptr;

bool has_mailbox() { return pages != nullptr && pages->are_ours; }

} // namespace

void map_mailbox(int page) {
    constexpr int access = PROT_READ | PROT_WRITE;
    const long start = syscall(SYS_mmap, nullptr, sizeof(Pages), access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (start == -1) return;
    const long shared = start + static_cast<long>(offsetof(Pages, mailbox));
    if (syscall(SYS_mmap, shared, mailbox_bytes, access, MAP_SHARED | MAP_FIXED, page, 0L) == -1 ||
        syscall(SYS_madvise, shared, mailbox_bytes, MADV_DONTFORK) != 0 ||
        syscall(SYS_madvise, start, mailbox_bytes, MADV_WIPEONFORK) != 0) {
        syscall(SYS_munmap, start, sizeof(Pages));
        return;
    }
    pages = reinterpret_cast<Pages*>(start);
    pages->are_ours = true;
}

void unmap_mailbox() {
    if (pages == nullptr) return;
    const std::size_t length = pages->are_ours ? sizeof(Pages) : mailbox_bytes;
    syscall(SYS_munmap, std::exchange(pages, nullptr), length);
}

bool mail_request(const RequestHeader& header, ConstBytes payload, bool has_descriptor, bool spins) {
    if (!has_mailbox()) return false;
    Mailbox& mailbox = pages->mailbox;
    const bool interrupts = header.call == Call::interrupt;
    const bool follows_interrupt = std::exchange(pages->has_interrupted, interrupts);
    if (!has_descriptor && !interrupts && !follows_interrupt && mailbox.request.is_open()) {
        set_hint(mailbox.thread_core, sched_getcpu());
        if (spins) mailbox.reply.open();
        if (mailbox.request.offer(header, payload)) {
            pages->reply_is_open = spins;
            return true;
        }
        if (spins) mailbox.reply.close();
    }
    // The simulator does not watch the socket while it looks here.
    mailbox.request.close();
    return false;
}

bool collect_reply(ReplyHeader& header, Bytes payload) {
    if (!has_mailbox() || !std::exchange(pages->reply_is_open, false)) return false;
    Mailbox& mailbox = pages->mailbox;
    for (unsigned looks = 0; looks < most_looks && mailbox.reply.is_open(); ++looks) {
        if (mailbox.others_run != 0 || mailbox.simulator_core == sched_getcpu()) {
            syscall(SYS_sched_yield);
            looks += looks_per_yield;
        } else {
            __builtin_ia32_pause();
        }
    }
    if (!mailbox.reply.close()) return false;
    header = mailbox.reply.header;
    std::copy_n(mailbox.reply.payload.begin(), std::min<std::size_t>(header.size, payload.size()), payload.begin());
    mailbox.reply.note_taken();
    return true;
}

} // namespace rnicsim::exec
