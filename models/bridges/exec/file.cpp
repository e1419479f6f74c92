#include <rnicsim/exec/file.hpp>

#include <fcntl.h>

namespace rnicsim::exec {

Result File::write(Thread& /*caller*/, ConstBytes /*data*/) { return {EINVAL}; }
Result File::map(Thread& /*caller*/, const Mapping& /*mapping*/) { return {ENODEV}; }
Result File::store(Thread& /*caller*/, const Store& /*store*/) { return {EFAULT}; }

FileDescriptor File::open(Process& opener, std::function<void()> on_queued) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Refusal{ENFILE};
    FileDescriptor program_end(ends[0]);
    pipe_ = FileDescriptor(ends[1]);
    on_queued_ = std::move(on_queued);
    struct stat status {};
    require(fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0 && fchmod(ends[1], device_file_mode) == 0 &&
                fstat(ends[1], &status) == 0,
            EIO);
    inode_ = status.st_ino;
    opener_ = opener.id();
    holders_ = {opener.weak_from_this()};
    return program_end;
}

bool File::is_held_by(Process& process) {
    if (std::ranges::any_of(holders_, [&](const auto& holder) { return holder.lock().get() == &process; })) return true;
    if (!process.has_file(inode_)) return false;
    std::erase_if(holders_, [](const auto& holder) { return holder.expired(); });
    holders_.push_back(process.weak_from_this());
    return true;
}

bool File::queue(ConstBytes record) {
    if (!pipe_) return true;
    while (::write(pipe_.get(), record.data(), record.size()) < 0 && errno == EAGAIN) {
        const int room = fcntl(pipe_.get(), F_GETPIPE_SZ);
        if (room >= static_cast<int>(MiB) || fcntl(pipe_.get(), F_SETPIPE_SZ, 2 * room) < 0) return false;
    }
    on_queued_();
    return true;
}

std::vector<std::uint8_t> File::unqueue() {
    if (!pipe_) return {};
    // A read end that we kept would hide the program's last close.
    const std::string path = fmt::format("/proc/self/fd/{}", pipe_.get());
    const FileDescriptor reader(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    std::vector<std::uint8_t> unread;
    std::array<std::uint8_t, 4096> part;
    for (ssize_t size = 0; (size = read(reader.get(), part.data(), part.size())) > 0;) {
        unread.insert(unread.end(), part.begin(), part.begin() + size);
    }
    return unread;
}

} // namespace rnicsim::exec
