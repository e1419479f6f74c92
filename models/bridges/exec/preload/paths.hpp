/// Shows the run's own files in place of the kernel's RDMA entries in /sys and /dev.
#pragma once

#include <array>
#include <climits>
#include <cstddef>

namespace rnicsim::exec {

/// A quick test that nearly every other path fails.
bool may_be_redirected(const char* path);

/// What a path that has passed that test comes to. `at` is a directory, as in openat().
class OwnPath {
public:
    OwnPath(int at, const char* given);

    const char* get() const { return prefix_ != 0 ? text_.data() : given_; }
    /// How many characters have been put before the absolute path; 0 if it is left as it was.
    std::size_t prefix() const { return prefix_; }

private:
    const char* given_;
    std::size_t prefix_ = 0;
    std::array<char, PATH_MAX> text_;
};

/// Apart, so that other paths take no room on what may be a small stack.
template <typename Function>
[[gnu::noinline]] auto with_own_path(int at, const char* path, const Function& function) {
    return function(OwnPath(at, path).get());
}

template <typename Function>
auto with_path(int at, const char* path, const Function& function) {
    return may_be_redirected(path) ? with_own_path(at, path, function) : function(path);
}

} // namespace rnicsim::exec
