#pragma once

#include <rnicsim/exec/file.hpp>
#include <rnicsim/exec/processes/threads.hpp>

namespace rnicsim::exec {

/// The files that programs have open, by the inode numbers of their pipes.
class FileTable {
public:
    FileTable(bridges::EventLoop& event_loop, Threads& threads, host::Cpu& cpu)
        : event_loop_(event_loop), threads_(threads), cpu_(cpu) {}
    ~FileTable();

    /// Returns the program's end.
    FileDescriptor open(const std::shared_ptr<File>& file, Process& opener);

    /// Null unless there is such a file, and of that kind.
    template <typename Kind = File>
    std::shared_ptr<Kind> find(std::uint64_t inode) const {
        const auto found = files_.find(inode);
        return found == files_.end() ? nullptr : std::dynamic_pointer_cast<Kind>(found->second);
    }

    /// Whether any file is open or still being released.
    bool busy() const { return !files_.empty() || releasing_ > 0; }
    std::function<void()> on_released;

private:
    void close(std::uint64_t inode);

    bridges::EventLoop& event_loop_;
    Threads& threads_;
    host::Cpu& cpu_;
    std::map<std::uint64_t, std::shared_ptr<File>> files_;
    unsigned releasing_ = 0;
};

} // namespace rnicsim::exec
