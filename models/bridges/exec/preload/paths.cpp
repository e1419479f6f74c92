#include "paths.hpp"

#include "attributes.hpp"
#include "devices.hpp"
#include "hooks.hpp"
#include "host.hpp"
#include "session.hpp"

#include <climits>
#include <cstdarg>
#include <cstdio>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

constexpr std::string_view device_directory = "/dev/infiniband/";

bool is_redirected(std::string_view path) {
    return path.starts_with("/sys/class/infiniband") || path.starts_with("/sys/class/misc/rdma_cm") ||
           path.starts_with("/dev/infiniband") || is_host_path(path);
}

/// Writes the absolute form of a path, without empty parts and dots. False if it does not fit.
bool make_absolute(int at, const char* path, std::span<char> out) {
    long length = 0;
    if (path[0] != '/') {
        std::array<char, 32> link{"/proc/self/cwd"};
        if (at != AT_FDCWD) snprintf(link.data(), link.size(), "/proc/self/fd/%d", at);
        length = syscall(SYS_readlink, link.data(), out.data(), out.size());
        if (length <= 0 || length + strlen(path) + 2 > out.size()) return false;
    } else if (strlen(path) >= out.size()) {
        return false;
    }
    if (length == 0 || out[length - 1] != '/') out[length++] = '/';
    for (const char* next = path; *next != 0; ++next) {
        const bool is_idle = *next == '/' || (*next == '.' && next[1] == '/');
        if (!is_idle || out[length - 1] != '/') out[length++] = *next;
    }
    out[length] = 0;
    return true;
}

FILE* opened(FILE* stream) {
    if (stream != nullptr) refresh_after_opening(fileno(stream));
    return stream;
}

mode_t creation_mode(int flags, va_list arguments) {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

} // namespace

bool may_be_redirected(const char* path) {
    return path != nullptr && (strstr(path, "infiniband") != nullptr || (path[0] == '/' && is_redirected(path))) &&
           run_directory() != nullptr;
}

OwnPath::OwnPath(int at, const char* given) : given_(given) {
    const KeepErrno keep;
    const std::uint32_t host = confined_host();
    const int prefix = host == any_host ? snprintf(text_.data(), text_.size(), "%s/all", run_directory())
                                        : snprintf(text_.data(), text_.size(), "%s/host%u", run_directory(), host);
    const std::span<char> rest(text_.data() + prefix, text_.size() - prefix);
    if (make_absolute(at, given, rest) && is_redirected(rest.data())) prefix_ = prefix;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists

#define REDIRECT_FROM(directory, Result, name, parameters, arguments)                                                  \
    HOOK(Result, name, UNPACK parameters) {                                                                            \
        return with_path(directory, given, [&](const char* path) { return NEXT(name) arguments; });                    \
    }
#define REDIRECT(...) REDIRECT_FROM(AT_FDCWD, __VA_ARGS__)
#define REDIRECT_AT(...) REDIRECT_FROM(at, __VA_ARGS__)
#define UNPACK(...) __VA_ARGS__

REDIRECT(DIR*, opendir, (const char* given), (path))
REDIRECT(int, chdir, (const char* given), (path))
REDIRECT(int, scandir, (const char* given, void* list, void* filter, void* order), (path, list, filter, order))
REDIRECT(int, scandir64, (const char* given, void* list, void* filter, void* order), (path, list, filter, order))
REDIRECT_AT(int, scandirat, (int at, const char* given, void* list, void* filter, void* order),
            (at, path, list, filter, order))
REDIRECT_AT(int, scandirat64, (int at, const char* given, void* list, void* filter, void* order),
            (at, path, list, filter, order))
REDIRECT(int, access, (const char* given, int mode), (path, mode))
REDIRECT(int, eaccess, (const char* given, int mode), (path, mode))
REDIRECT(int, euidaccess, (const char* given, int mode), (path, mode))
REDIRECT_AT(int, faccessat, (int at, const char* given, int mode, int flags), (at, path, mode, flags))
REDIRECT(int, stat, (const char* given, void* status), (path, status))
REDIRECT(int, stat64, (const char* given, void* status), (path, status))
REDIRECT(int, lstat, (const char* given, void* status), (path, status))
REDIRECT(int, lstat64, (const char* given, void* status), (path, status))
REDIRECT_AT(int, fstatat, (int at, const char* given, void* status, int flags), (at, path, status, flags))
REDIRECT_AT(int, fstatat64, (int at, const char* given, void* status, int flags), (at, path, status, flags))
REDIRECT_AT(int, statx, (int at, const char* given, int flags, unsigned mask, void* status),
            (at, path, flags, mask, status))
REDIRECT(int, statfs, (const char* given, void* status), (path, status))
REDIRECT(int, statfs64, (const char* given, void* status), (path, status))
REDIRECT(int, statvfs, (const char* given, void* status), (path, status))
REDIRECT(int, statvfs64, (const char* given, void* status), (path, status))
REDIRECT(ssize_t, readlink, (const char* given, char* target, size_t size), (path, target, size))
REDIRECT_AT(ssize_t, readlinkat, (int at, const char* given, char* target, size_t size), (at, path, target, size))
REDIRECT(ssize_t, __readlink_chk, (const char* given, char* target, size_t size, size_t room),
         (path, target, size, room))
REDIRECT_AT(ssize_t, __readlinkat_chk, (int at, const char* given, char* target, size_t size, size_t room),
            (at, path, target, size, room))
REDIRECT(char*, __realpath_chk, (const char* given, char* resolved, size_t size), (path, resolved, size))
REDIRECT(char*, canonicalize_file_name, (const char* given), (path))
REDIRECT(ssize_t, getxattr, (const char* given, const char* name, void* value, size_t size), (path, name, value, size))
REDIRECT(ssize_t, lgetxattr, (const char* given, const char* name, void* value, size_t size), (path, name, value, size))
REDIRECT(ssize_t, listxattr, (const char* given, char* names, size_t size), (path, names, size))
REDIRECT(ssize_t, llistxattr, (const char* given, char* names, size_t size), (path, names, size))

HOOK(FILE*, fopen, const char* given, const char* mode) {
    return opened(with_path(AT_FDCWD, given, [&](const char* path) { return NEXT(fopen)(path, mode); }));
}
HOOK(FILE*, fopen64, const char* given, const char* mode) { return hook_fopen(given, mode); }

HOOK(FILE*, freopen, const char* given, const char* mode, FILE* stream) {
    return opened(with_path(AT_FDCWD, given, [&](const char* path) { return NEXT(freopen)(path, mode, stream); }));
}
HOOK(FILE*, freopen64, const char* given, const char* mode, FILE* stream) { return hook_freopen(given, mode, stream); }

// dlsym() might find the old version of realpath(), which cannot allocate its result.
HOOK(char*, realpath, const char* given, char* resolved) { return hook___realpath_chk(given, resolved, PATH_MAX); }

// Programs built against a C library older than 2.33 call these for stat() and its kind.
HOOK(int, __xstat, int /*version*/, const char* path, void* status) { return hook_stat(path, status); }
HOOK(int, __xstat64, int /*version*/, const char* path, void* status) { return hook_stat(path, status); }
HOOK(int, __lxstat, int /*version*/, const char* path, void* status) { return hook_lstat(path, status); }
HOOK(int, __lxstat64, int /*version*/, const char* path, void* status) { return hook_lstat(path, status); }
HOOK(int, __fxstatat, int /*version*/, int at, const char* path, void* status, int flags) {
    return hook_fstatat(at, path, status, flags);
}
HOOK(int, __fxstatat64, int /*version*/, int at, const char* path, void* status, int flags) {
    return hook_fstatat(at, path, status, flags);
}

HOOK(int, openat, int at, const char* given, int flags, ...);

#define OPEN_HOOK(name, at, ...)                                                                                       \
    HOOK(int, name, __VA_ARGS__ __VA_OPT__(, ) const char* path, int flags, ...) {                                     \
        va_list arguments;                                                                                             \
        va_start(arguments, flags);                                                                                    \
        const mode_t mode = creation_mode(flags, arguments);                                                           \
        va_end(arguments);                                                                                             \
        return open_path(at, path, flags, mode);                                                                       \
    }

namespace {

int open_path(int at, const char* given, int flags, mode_t mode) {
    if (may_be_redirected(given) && std::string_view(given).starts_with(device_directory) &&
        (flags & O_DIRECTORY) == 0) {
        return open_device(given + device_directory.size(), flags);
    }
    const int descriptor = with_path(at, given, [&](const char* path) { return NEXT(openat)(at, path, flags, mode); });
    refresh_after_opening(descriptor);
    return descriptor;
}

} // namespace

OPEN_HOOK(open, AT_FDCWD)
OPEN_HOOK(open64, AT_FDCWD)
OPEN_HOOK(openat, at, int at)
OPEN_HOOK(openat64, at, int at)
HOOK(int, __open_2, const char* path, int flags) { return open_path(AT_FDCWD, path, flags, 0); }
HOOK(int, __open64_2, const char* path, int flags) { return open_path(AT_FDCWD, path, flags, 0); }
HOOK(int, __openat_2, int at, const char* path, int flags) { return open_path(at, path, flags, 0); }
HOOK(int, __openat64_2, int at, const char* path, int flags) { return open_path(at, path, flags, 0); }

// NOLINTEND(bugprone-macro-parentheses)

} // namespace rnicsim::exec
