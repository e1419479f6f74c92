#include "lent_memory.hpp"

#include "hooks.hpp"
#include "session.hpp"
#include "unmapping.hpp"

#include <algorithm>
#include <climits>

#include <aio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

using Word = std::uintptr_t;

/// The C library's syscall(), which this library displaces and cannot look up without calling.
long enter_kernel(long number, Word a, Word b, Word c, Word d, Word e = 0, Word f = 0) {
    constexpr long last_error = 4095;
    long result = number;
    asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
                 : "+a"(result)
                 : "D"(a), "S"(b), "d"(c), "g"(d), "g"(e), "g"(f)
                 : "rcx", "r8", "r9", "r10", "r11", "memory");
    return result < 0 && result >= -last_error ? fail_with(static_cast<int>(-result)) : result;
}

/// Reads through /proc, because a bad address must give the program EFAULT and no signal.
template <typename Element>
void for_each_element(Word address, Word count, const auto& visit) {
    std::array<Element, 512 / sizeof(Element)> batch;
    for (count = std::min<Word>(count, IOV_MAX); count != 0;) {
        const long bytes = enter_kernel(SYS_pread64, own_memory(), reinterpret_cast<Word>(batch.data()),
                                        std::min(count, batch.size()) * sizeof(Element), address);
        const Word found = std::max(bytes, 0L) / sizeof(Element);
        if (found == 0) return;
        std::ranges::for_each_n(batch.begin(), static_cast<long>(found), visit);
        address += found * sizeof(Element);
        count -= found;
    }
}

} // namespace

void LentMemory::add_block(Word start, Word length) {
    const AddressRange block{start, start + length};
    if (block.end > start && touches_cq(block)) hull_ = {std::min(hull_.start, start), std::max(hull_.end, block.end)};
}

void LentMemory::add_vector(Word parts, Word count) {
    for_each_element<iovec>(parts, static_cast<unsigned>(count),
                            [this](const iovec& part) { add_block(word_of(part.iov_base), part.iov_len); });
}

void LentMemory::add_messages(Word messages, Word count) {
    for (Word i = 0; i < std::min<Word>(static_cast<unsigned>(count), IOV_MAX); ++i) {
        for_each_element<msghdr>(messages + i * sizeof(mmsghdr), 1, [this](const msghdr& message) {
            add_vector(word_of(message.msg_iov), message.msg_iovlen);
        });
    }
}

void LentMemory::lend(long system_call, const std::array<Word, 6>& arguments) {
    const KeepErrno keep;
    switch (system_call) {
    case SYS_getrandom:
    case SYS_mlock:
    case SYS_mlock2: add_block(arguments[0], arguments[1]); break;
    case SYS_read:
    case SYS_write:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_recvfrom:
    case SYS_sendto:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend: add_block(arguments[1], arguments[2]); break;
    case SYS_msgrcv:
    case SYS_msgsnd: add_block(arguments[1], sizeof(long) + arguments[2]); break;
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_fsetxattr: add_block(arguments[2], arguments[3]); break;
    case SYS_process_vm_readv:
    case SYS_process_vm_writev: add_vector(arguments[3], arguments[4]); [[fallthrough]];
    case SYS_readv:
    case SYS_writev:
    case SYS_preadv:
    case SYS_pwritev:
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_vmsplice: add_vector(arguments[1], arguments[2]); break;
    case SYS_recvmsg:
    case SYS_sendmsg: add_messages(arguments[1], 1); break;
    case SYS_recvmmsg:
    case SYS_sendmmsg: add_messages(arguments[1], arguments[2]); break;
    default: break;
    }
    if (hull_.end != 0) lend_cqs(hull_);
}

void lend_for_good(const aiocb* request) {
    if (request == nullptr || !has_watched_cqs()) return;
    const auto start = reinterpret_cast<Word>(request->aio_buf);
    lend_cqs({start, start + request->aio_nbytes});
}

HOOK(long, syscall, long number, Word a, Word b, Word c, Word d, Word e, Word f) {
    if (is_in_this_library(__builtin_return_address(0))) return enter_kernel(number, a, b, c, d, e, f);
    const LentMemory lent(number, a, b, c, d, e, f);
    const Unmapping unmapping;
    const long result = enter_kernel(number, a, b, c, d, e, f);
    unmapping.note_call(number, result, {a, b, c, d});
    return result;
}

// The functions that have no other hook. None takes more than six arguments, and all of those are passed as words.
#define LENDING(name, ...)                                                                                             \
    HOOK(Word, name, Word a, Word b, Word c, Word d, Word e, Word f) {                                                 \
        const LentMemory lent(__VA_ARGS__);                                                                            \
        return NEXT(name)(a, b, c, d, e, f);                                                                           \
    }
#define LENDING_AS(system_call, name) LENDING(name, SYS_##system_call, a, b, c, d, e, f)

LENDING_AS(read, __read_chk)
LENDING_AS(recvfrom, __recv_chk)
LENDING_AS(recvfrom, __recvfrom_chk)
LENDING_AS(pwrite64, pwrite)
LENDING_AS(pwrite64, pwrite64)
LENDING_AS(readv, readv)
LENDING_AS(preadv, preadv)
LENDING_AS(preadv, preadv64)
LENDING_AS(preadv2, preadv2)
LENDING_AS(preadv2, preadv64v2)
LENDING_AS(pwritev, pwritev)
LENDING_AS(pwritev, pwritev64)
LENDING_AS(pwritev2, pwritev2)
LENDING_AS(pwritev2, pwritev64v2)
LENDING_AS(vmsplice, vmsplice)
LENDING_AS(process_vm_readv, process_vm_readv)
LENDING_AS(process_vm_writev, process_vm_writev)
LENDING_AS(recvmmsg, recvmmsg)
LENDING_AS(sendmmsg, sendmmsg)
LENDING_AS(mq_timedreceive, mq_receive)
LENDING_AS(mq_timedreceive, mq_timedreceive)
LENDING_AS(mq_timedsend, mq_send)
LENDING_AS(mq_timedsend, mq_timedsend)
LENDING_AS(msgrcv, msgrcv)
LENDING_AS(msgsnd, msgsnd)
LENDING_AS(setxattr, setxattr)
LENDING_AS(lsetxattr, lsetxattr)
LENDING_AS(fsetxattr, fsetxattr)
LENDING_AS(getrandom, getrandom)
LENDING_AS(getrandom, getentropy)
LENDING_AS(mlock, mlock)
LENDING_AS(mlock2, mlock2)

// A stream moves a large block without its buffer, by a call inside the C library that no hook sees.
LENDING(fwrite, SYS_write, 0UL, a, (b * c))
LENDING(fwrite_unlocked, SYS_write, 0UL, a, (b * c))
LENDING(fread, SYS_read, 0UL, a, (b * c))
LENDING(fread_unlocked, SYS_read, 0UL, a, (b * c))
LENDING(__fread_chk, SYS_read, 0UL, a, (c * d))
LENDING(__fread_unlocked_chk, SYS_read, 0UL, a, (c * d))

} // namespace rnicsim::exec
