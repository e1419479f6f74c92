#pragma once

#include <rnicsim/support/file_descriptor.hpp>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim::exec {

/// One of a thread's files in /proc, which is read again and again.
class TaskFile {
public:
    TaskFile() = default;
    TaskFile(int process_id, int thread_id, std::string_view name);

    explicit operator bool() const { return static_cast<bool>(file_); }
    /// Its beginning, or nothing once the thread has gone.
    std::string read() const;

private:
    FileDescriptor file_;
};

/// The entries of a folder in /proc that are numbers, such as ids or descriptors.
std::vector<int> numbers_in(const std::string& folder);

struct CpuTime {
    std::chrono::milliseconds total{};
    std::chrono::milliseconds in_kernel{};
};

struct TaskStatus {
    char state = 'X'; ///< 'R' if it runs, 'S' if it sleeps, 'T' or 't' if it is stopped
    CpuTime cpu_time;
};

/// From the file "stat".
TaskStatus status_in(const TaskFile& stat);
/// Only its state, which is quicker.
char state_in(const TaskFile& stat);
/// The number after `name` in a file such as "status", or 0.
std::uint64_t field_in(std::string_view text, std::string_view name, int base = 10);

} // namespace rnicsim::exec
