/// The C library's functions that walk directories by calls of their own, which no hook sees.
#include "hooks.hpp"
#include "paths.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>

namespace rnicsim::exec {
namespace {

/// The walk that a thread is in. Its callback is told paths without the prefix that redirects them.
struct Walk {
    __nftw_func_t visit_with_place = nullptr;
    __ftw_func_t visit = nullptr;
    std::size_t prefix = 0;
};
constinit thread_local Walk current_walk;

int visit_with_place(const char* path, const struct stat* status, int kind, FTW* place) {
    FTW shown{place->base - static_cast<int>(current_walk.prefix), place->level};
    return current_walk.visit_with_place(path + current_walk.prefix, status, kind, &shown);
}

int visit(const char* path, const struct stat* status, int kind) {
    return current_walk.visit(path + current_walk.prefix, status, kind);
}

template <typename Start>
[[gnu::noinline]] int walk_redirected(const char* given, Walk walk, const Start& start) {
    const OwnPath root(AT_FDCWD, given);
    walk.prefix = root.prefix();
    const Walk outer = std::exchange(current_walk, walk);
    const int result = start(root.get());
    current_walk = outer;
    return result;
}

} // namespace

HOOK(int, nftw, const char* given, __nftw_func_t callback, int descriptors, int flags) {
    const auto next = NEXT_VERSION(nftw, "GLIBC_2.3.3");
    if (!may_be_redirected(given)) return next(given, callback, descriptors, flags);
    return walk_redirected(given, {.visit_with_place = callback},
                           [&](const char* path) { return next(path, visit_with_place, descriptors, flags); });
}
HOOK(int, nftw64, const char* given, __nftw_func_t callback, int descriptors, int flags) {
    return hook_nftw(given, callback, descriptors, flags);
}

HOOK(int, ftw, const char* given, __ftw_func_t callback, int descriptors) {
    if (!may_be_redirected(given)) return NEXT(ftw)(given, callback, descriptors);
    return walk_redirected(given, {.visit = callback},
                           [&](const char* path) { return NEXT(ftw)(path, visit, descriptors); });
}
HOOK(int, ftw64, const char* given, __ftw_func_t callback, int descriptors) {
    return hook_ftw(given, callback, descriptors);
}

/// It can be told to use other functions than its own, and those of these names are our hooks.
HOOK(int, glob, const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found) {
    const auto next = NEXT_VERSION(glob, "GLIBC_2.27");
    if (found == nullptr || (flags & GLOB_ALTDIRFUNC) != 0 || !may_be_redirected(pattern))
        return next(pattern, flags, on_error, found);
    found->gl_opendir = [](const char* path) -> void* { return opendir(path); };
    found->gl_readdir = [](void* directory) { return readdir(static_cast<DIR*>(directory)); };
    found->gl_closedir = [](void* directory) { closedir(static_cast<DIR*>(directory)); };
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    const int result = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return result;
}
HOOK(int, glob64, const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found) {
    return hook_glob(pattern, flags, on_error, found);
}

/// Its entries have the redirected paths, which the program can open as well.
HOOK(void*, fts_open, char* const* roots, int options, void* order) {
    std::size_t count = 0;
    bool redirects = false;
    for (; roots[count] != nullptr; ++count) redirects = redirects || may_be_redirected(roots[count]);
    if (!redirects) return NEXT(fts_open)(roots, options, order);

    auto** own = static_cast<char**>(calloc(count + 1, sizeof(char*)));
    if (own == nullptr) return nullptr;
    std::size_t copied = 0;
    for (; copied < count; ++copied) {
        own[copied] = with_path(AT_FDCWD, roots[copied], strdup);
        if (own[copied] == nullptr) break;
    }
    void* walk = copied == count ? NEXT(fts_open)(own, options, order) : nullptr;
    for (std::size_t root = 0; root < copied; ++root) free(own[root]);
    free(own);
    return walk;
}
HOOK(void*, fts64_open, char* const* roots, int options, void* order) { return hook_fts_open(roots, options, order); }

} // namespace rnicsim::exec
