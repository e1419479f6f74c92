#include "devices.hpp"

#include "hooks.hpp"
#include "idling.hpp"
#include "interfaces.hpp"
#include "session.hpp"
#include "traps.hpp"
#include "unmapping.hpp"

#include <rnicsim/abi/uverbs_call.hpp>

#include <fcntl.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

constexpr std::size_t longest_payload = sizeof(Request::payload);

bool is_device(const struct stat& status) { return status.st_mode == (S_IFIFO | device_file_mode); }

ConstBytes view(const void* data, std::size_t size) { return {static_cast<const std::uint8_t*>(data), size}; }

void* map_device(void* address, const Mapping& mapping, int protection, int flags, std::uint64_t device) {
    const Answer answer = call(Call::map, bytes_of(mapping), device);
    if (answer.error != 0) {
        errno = answer.error;
        return MAP_FAILED;
    }
    if (answer.descriptor >= 0) {
        void* pages = map_memory(address, mapping.length, protection, flags, answer.descriptor, 0);
        syscall(SYS_close, answer.descriptor);
        return pages;
    }
    void* pages =
        map_memory(address, mapping.length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (flags & MAP_FIXED), -1, 0);
    if (pages == MAP_FAILED) return pages;
    const Window window{reinterpret_cast<std::uintptr_t>(pages), mapping.length, device,
                        answer.value & ~write_combining, (answer.value & write_combining) != 0};
    if (add_window(window)) return pages;
    syscall(SYS_munmap, pages, mapping.length);
    errno = ENOMEM;
    return MAP_FAILED;
}

void close_pipe(void* ends) {
    for (const int end : *static_cast<std::array<int, 2>*>(ends)) syscall(SYS_close, end);
}

/// tee() waits without reading. Unlike poll(), and like Linux's own wait, it goes on after a handler with SA_RESTART.
bool await_event(int descriptor) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    int error = 0;
    pthread_cleanup_push(close_pipe, &ends);
    const ssize_t copied = tee(descriptor, ends[1], 1, 0);
    error = copied > 0 ? 0 : copied == 0 ? ENODEV : errno;
    pthread_cleanup_pop(1);
    if (error != 0) errno = error;
    return error == 0;
}

} // namespace

int open_device(std::string_view name, int flags) {
    if (name.size() > longest_payload) return fail_with(ENAMETOOLONG);
    const Answer answer = call(Call::open, view(name.data(), name.size()), 0, writable_bytes_of(process.welcome.costs));
    if (answer.error != 0) return fail_with(answer.error);
    if ((flags & O_CLOEXEC) == 0) fcntl(answer.descriptor, F_SETFD, 0);
    if ((flags & O_NONBLOCK) != 0) fcntl(answer.descriptor, F_SETFL, O_NONBLOCK);
    return answer.descriptor;
}

std::uint64_t device_behind(int descriptor) {
    const KeepErrno keep;
    struct stat status {};
    return process.joined && syscall(SYS_fstat, descriptor, &status) == 0 && is_device(status) ? status.st_ino : 0;
}

ssize_t write_to_device(int descriptor, std::uint64_t device, const void* data, std::size_t size) {
    if (size > longest_payload) return fail_with(EINVAL);
    for (;;) {
        const Time began = thread_time();
        PinRequest room;
        const Answer answer = call(Call::write, view(data, size), device, writable_bytes_of(room));
        if (answer.descriptor >= 0) store(reinterpret_cast<std::uint8_t*>(answer.value), answer.descriptor);
        if (answer.error != EAGAIN) {
            note_progress();
            return answer.error == 0 ? static_cast<ssize_t>(size) : fail_with(answer.error);
        }
        // The command wants an event, and the descriptor becomes readable when there is one.
        if ((fcntl(descriptor, F_GETFL) & O_NONBLOCK) != 0) {
            note_nothing_found(nullptr, began);
            return fail_with(EAGAIN);
        }
        if (!await_event(descriptor)) return -1;
    }
}

HOOK(int, fstat, int descriptor, struct stat* status) {
    if (syscall(SYS_fstat, descriptor, status) != 0) return -1;
    if (process.joined && is_device(*status)) {
        status->st_mode = S_IFCHR | S_IRUSR | S_IWUSR;
        status->st_rdev = makedev(device_major, device_minor);
    }
    return 0;
}
HOOK(int, fstat64, int descriptor, struct stat* status) { return hook_fstat(descriptor, status); }
HOOK(int, __fxstat, int /*version*/, int descriptor, struct stat* status) { return hook_fstat(descriptor, status); }

/// The device's pipe fails every ioctl with ENOTTY, on which libibverbs uses write(). Importing and a driver's own
/// methods have no such way, and their callers expect the error of a kernel that lacks them.
HOOK(int, ioctl, int descriptor, unsigned long request, void* argument) {
    if (request == RDMA_VERBS_IOCTL && device_behind(descriptor) != 0) {
        const auto* header = static_cast<const ib_uverbs_ioctl_hdr*>(argument);
        const bool imports =
            header->object_id == UVERBS_OBJECT_DEVICE && header->method_id == UVERBS_METHOD_QUERY_CONTEXT;
        if (imports || ((header->object_id | header->method_id) & UVERBS_ID_NS_MASK) != 0)
            return fail_with(EPROTONOSUPPORT);
    }
    if (const auto result = control_interface(descriptor, request, argument)) return *result;
    return static_cast<int>(syscall(SYS_ioctl, descriptor, request, argument));
}

HOOK(void*, mmap, void* address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    const std::uint64_t device = (flags & MAP_ANONYMOUS) == 0 ? device_behind(descriptor) : 0;
    if (device == 0) return map_memory(address, length, protection, flags, descriptor, offset);
    return map_device(address, {static_cast<std::uint64_t>(offset), length}, protection, flags, device);
}

HOOK(void*, mmap64, void* address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    return hook_mmap(address, length, protection, flags, descriptor, offset);
}

} // namespace rnicsim::exec
