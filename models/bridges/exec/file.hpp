#pragma once

#include <rnicsim/exec/processes/thread.hpp>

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

    /// Makes the pipe, and returns the program's end. `on_queued` is called whenever there is more to read.
    FileDescriptor open(Process& opener, std::function<void()> on_queued);
    void close() { pipe_ = {}; }
    /// Our end of the pipe, which hangs up after the program's last close.
    int descriptor() const { return pipe_.get(); }
    std::uint64_t inode() const { return inode_; }
    /// The id of the process that has opened it.
    int opener() const { return opener_; }

    /// A request names its file by a number that anybody could guess, so only a process that has opened or inherited
    /// the file may use it.
    bool is_held_by(Process& process);

    /// Makes `record` readable. False if the program has let a megabyte pile up.
    bool queue(ConstBytes record);
    /// Takes back all that has not been read.
    std::vector<std::uint8_t> unqueue();

private:
    FileDescriptor pipe_;
    std::uint64_t inode_ = 0;
    int opener_ = 0;
    std::vector<std::weak_ptr<Process>> holders_;
    std::function<void()> on_queued_;
};

} // namespace rnicsim::exec
