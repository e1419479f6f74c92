#pragma once

#include <rnicsim/exec/threads.hpp>

namespace rnicsim::exec {

/// Something that a program has open. The program holds the read end of a pipe, so the real kernel provides
/// blocking, poll() and inheritance, and tells us when the last descriptor has gone.
class File {
public:
    File() = default;
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    virtual ~File() = default;

    virtual Result write(Thread& caller, ConstBytes data);
    virtual Result map(Thread& caller, const Mapping& mapping);
    virtual Result store(Thread& caller, const Store& store);
    virtual Result load_from(Thread& /*caller*/, const Store& /*place*/) { return {EINVAL}; }
    /// Runs on a SystemC thread of its own after the last close.
    virtual void release() {}

    /// A request names its file by a number that anybody could guess, so only a process that has opened or inherited
    /// the file may use it.
    bool is_held_by(Process& process);

    /// Makes `record` readable. False if the program has let a megabyte pile up.
    bool queue(ConstBytes record);
    /// Takes back all that has not been read.
    std::vector<std::uint8_t> unqueue();

private:
    friend class Files;
    FileDescriptor pipe_;
    std::uint64_t inode_ = 0;
    std::vector<std::weak_ptr<Process>> holders_;
    Threads* threads_ = nullptr;
};

/// Thrown to refuse a request.
struct Refusal {
    int error;
};

inline void require(bool condition, int error = EINVAL) {
    if (!condition) throw Refusal{error};
}

class Files {
public:
    Files(bridges::EventLoop& event_loop, Threads& threads, host::Cpu& cpu)
        : event_loop_(event_loop), threads_(threads), cpu_(cpu) {}
    ~Files();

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
