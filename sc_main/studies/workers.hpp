#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace rnicsim {

/// The cores that this process may use.
unsigned usable_cores();

/// Runs `work(0)` to `work(count - 1)`, each in a child process, because a process can elaborate only once. A child
/// exits with what `work` returns. `done` gets each one's wait status, in the parent. On SIGINT, SIGTERM or
/// SIGHUP the children are ended, `done` is not called for them, and this throws std::runtime_error.
void run_in_children(std::size_t count, unsigned at_once, const std::function<int(std::size_t)>& work,
                     const std::function<void(std::size_t, int status)>& done);

} // namespace rnicsim
