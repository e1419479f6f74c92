/// Shows the run's own files in place of the kernel's RDMA entries in /sys and /dev.
#include "devices.hpp"
#include "hooks.hpp"
#include "host.hpp"
#include "session.hpp"

#include <climits>
#include <cstdarg>
#include <cstdio>

#include <dirent.h>
#include <fcntl.h>

namespace rnicsim::exec {
namespace {

constexpr std::string_view device_directory = "/dev/infiniband/";

bool is_redirected(const char* path) {
    if (path == nullptr || path[0] != '/') return false;
    const std::string_view text = path;
    return (text.starts_with("/sys/class/infiniband") || text.starts_with("/sys/class/misc/rdma_cm") ||
            text.starts_with("/dev/infiniband") || is_host_path(text)) &&
           run_directory() != nullptr;
}

template <typename Function>
[[gnu::noinline]] auto with_redirected(const char* path, const Function& function) {
    std::array<char, PATH_MAX> own;
    const std::uint32_t host = confined_host();
    if (host == any_host) {
        snprintf(own.data(), own.size(), "%s/all%s", run_directory(), path);
    } else {
        snprintf(own.data(), own.size(), "%s/host%u%s", run_directory(), host, path);
    }
    return function(own.data());
}

template <typename Function>
auto with_path(const char* path, const Function& function) {
    return is_redirected(path) ? with_redirected(path, function) : function(path);
}

mode_t creation_mode(int flags, va_list arguments) {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists

#define REDIRECT(Result, name, parameters, arguments)                                                                  \
    HOOK(Result, name, UNPACK parameters) {                                                                            \
        return with_path(given, [&](const char* path) { return NEXT(name) arguments; });                               \
    }
#define UNPACK(...) __VA_ARGS__

REDIRECT(DIR*, opendir, (const char* given), (path))
REDIRECT(FILE*, fopen, (const char* given, const char* mode), (path, mode))
REDIRECT(FILE*, fopen64, (const char* given, const char* mode), (path, mode))
REDIRECT(int, access, (const char* given, int mode), (path, mode))
REDIRECT(int, faccessat, (int at, const char* given, int mode, int flags), (at, path, mode, flags))
REDIRECT(int, stat, (const char* given, void* status), (path, status))
REDIRECT(int, stat64, (const char* given, void* status), (path, status))
REDIRECT(int, lstat, (const char* given, void* status), (path, status))
REDIRECT(int, lstat64, (const char* given, void* status), (path, status))
REDIRECT(int, fstatat, (int at, const char* given, void* status, int flags), (at, path, status, flags))
REDIRECT(int, fstatat64, (int at, const char* given, void* status, int flags), (at, path, status, flags))
REDIRECT(int, statx, (int at, const char* given, int flags, unsigned mask, void* status),
         (at, path, flags, mask, status))
REDIRECT(char*, __realpath_chk, (const char* given, char* resolved, size_t size), (path, resolved, size))
REDIRECT(ssize_t, getxattr, (const char* given, const char* name, void* value, size_t size), (path, name, value, size))
REDIRECT(ssize_t, lgetxattr, (const char* given, const char* name, void* value, size_t size), (path, name, value, size))

// dlsym() might find the old version of realpath(), which cannot allocate its result.
HOOK(char*, realpath, const char* given, char* resolved) { return hook___realpath_chk(given, resolved, PATH_MAX); }

// Programs built against a C library older than 2.33 call this for stat().
HOOK(int, __xstat, int /*version*/, const char* path, void* status) { return hook_stat(path, status); }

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
    if (is_redirected(given) && std::string_view(given).starts_with(device_directory) && (flags & O_DIRECTORY) == 0) {
        return open_device(given + device_directory.size(), flags);
    }
    return with_path(given, [&](const char* path) { return NEXT(openat)(at, path, flags, mode); });
}

} // namespace

OPEN_HOOK(open, AT_FDCWD)
OPEN_HOOK(open64, AT_FDCWD)
OPEN_HOOK(openat, at, int at)
OPEN_HOOK(openat64, at, int at)
HOOK(int, __open_2, const char* path, int flags) { return open_path(AT_FDCWD, path, flags, 0); }
HOOK(int, __open64_2, const char* path, int flags) { return open_path(AT_FDCWD, path, flags, 0); }

// NOLINTEND(bugprone-macro-parentheses)

} // namespace rnicsim::exec
