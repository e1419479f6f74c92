#include <rnicsim/exec/processes/task_status.hpp>

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <filesystem>

#include <fcntl.h>

namespace rnicsim::exec {

TaskFile::TaskFile(int process_id, int thread_id, std::string_view name)
    : file_(open(fmt::format("/proc/{}/task/{}/{}", process_id, thread_id, name).c_str(), O_RDONLY | O_CLOEXEC)) {}

std::string TaskFile::read() const {
    std::array<char, 2048> room;
    return {room.data(),
            static_cast<std::size_t>(std::max<ssize_t>(pread(file_.get(), room.data(), room.size(), 0), 0))};
}

std::vector<int> numbers_in(const std::string& folder) {
    std::vector<int> numbers;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (std::isdigit(static_cast<unsigned char>(name[0])) != 0) numbers.push_back(std::atoi(name.c_str()));
    }
    return numbers;
}

char state_in(const TaskFile& stat) {
    const std::string text = stat.read();
    const std::size_t name_end = text.rfind(") ");
    return name_end != std::string::npos && name_end + 2 < text.size() ? text[name_end + 2] : TaskStatus{}.state;
}

TaskStatus status_in(const TaskFile& stat) {
    const std::string text = stat.read();
    const std::size_t name_end = text.rfind(')');
    TaskStatus task;
    long user_ticks = 0;
    long system_ticks = 0;
    if (name_end != std::string::npos) {
        sscanf(&text[name_end], ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %ld", &task.state, &user_ticks,
               &system_ticks);
    }
    const auto length_of = [](long ticks) { return std::chrono::milliseconds{1000 * ticks / sysconf(_SC_CLK_TCK)}; };
    task.cpu_time = {length_of(user_ticks + system_ticks), length_of(system_ticks)};
    return task;
}

std::uint64_t field_in(std::string_view text, std::string_view name, int base) {
    const std::size_t line = text.find(fmt::format("\n{}:", name));
    const std::size_t start = line != text.npos ? text.find_first_not_of(" \t", line + name.size() + 2) : line;
    std::uint64_t value = 0;
    if (start != text.npos) std::from_chars(&text[start], text.data() + text.size(), value, base);
    return value;
}

} // namespace rnicsim::exec
