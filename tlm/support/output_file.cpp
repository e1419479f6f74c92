#include <rnicsim/support/blocked_signals.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/output_file.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <utility>

namespace rnicsim {
namespace {

/// Returns 0 or the error. A closed pipe and the file size limit are errors, not signals.
int write_all(int descriptor, std::string_view text) {
    const BlockedSignals signals{SIGPIPE, SIGXFSZ};
    while (!text.empty()) {
        const ssize_t written = ::write(descriptor, text.data(), text.size());
        const int error = written < 0 ? errno : 0;
        if (error == 0) {
            text.remove_prefix(written);
        } else if (error == EAGAIN) {
            pollfd room{descriptor, POLLOUT};
            poll(&room, 1, -1);
        } else if (error != EINTR) {
            signals.discard();
            return error;
        }
    }
    return 0;
}

/// A new, hidden file in the folder of `target`. No ordinary signal can end the process while it has that name.
class Draft {
public:
    explicit Draft(const std::string& target) {
        const std::filesystem::path folder = std::filesystem::path(target).parent_path();
        for (unsigned attempt = 0; error == EEXIST; ++attempt) {
            path_ = folder / fmt::format(".rnicsim-{}-{}", getpid(), attempt);
            descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            error = descriptor < 0 ? errno : 0;
        }
    }
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() {
        if (descriptor < 0) return;
        close(descriptor);
        unlink(path_.c_str());
    }

    /// Returns the descriptor, which is then the caller's, or -1.
    int rename_to(const std::string& target) {
        return rename(path_.c_str(), target.c_str()) == 0 ? std::exchange(descriptor, -1) : -1;
    }

    int descriptor = -1;
    int error = EEXIST;

private:
    BlockedSignals signals_{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    std::string path_;
};

/// Says whether the new file can stand for the old one in every way but its content.
bool inherit_attributes(int descriptor, const std::string& old_path) {
    struct stat old {};
    if (stat(old_path.c_str(), &old) != 0) return true;
    const bool has_acl = getxattr(old_path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
    return old.st_nlink == 1 && !has_acl && fchown(descriptor, old.st_uid, old.st_gid) == 0 &&
           fchmod(descriptor, old.st_mode & 07777) == 0;
}

} // namespace

OutputFile::OutputFile(std::string path, std::string role) : claim_(std::move(path), std::move(role)) { check_path(); }

OutputFile::~OutputFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

std::string OutputFile::complaint(int error) const {
    return fmt::format("cannot write {}: {}", path(), std::strerror(error));
}

void OutputFile::check_path() {
    const auto refuse = [this](int error) {
        if (error != 0) throw InputError(complaint(error));
    };
    is_stream_ = claim_.descriptor() >= 0;
    if (is_stream_) return;
    struct stat status {};
    if (stat(target().c_str(), &status) != 0) return refuse(errno == ENOENT ? Draft(target()).error : errno);
    refuse(S_ISDIR(status.st_mode) ? EISDIR : S_ISSOCK(status.st_mode) ? ENXIO : 0);
    is_stream_ = !S_ISREG(status.st_mode);
    // A pipe's reader would take a trial for the whole stream.
    if (is_stream_) return refuse(access(target().c_str(), W_OK) == 0 ? 0 : errno);

    const int trial = open(target().c_str(), O_WRONLY | O_CLOEXEC);
    refuse(trial < 0 ? errno : 0);
    const bool busy = flock(trial, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    ::close(trial);
    if (busy) throw InputError(fmt::format("cannot write {}: another process is writing it", path()));
}

void OutputFile::append(std::string_view text) {
    if (descriptor_ < 0) {
        start(text);
    } else if (const int error = write_all(descriptor_, text); error != 0) {
        const bool cut_back = !is_stream_ && ftruncate(descriptor_, size_) == 0;
        throw std::runtime_error(complaint(error) +
                                 (cut_back ? fmt::format("; its first {} bytes are good", size_) : ""));
    }
    size_ += std::ssize(text);
}

void OutputFile::start(std::string_view text) {
    if (is_stream_) {
        descriptor_ = claim_.descriptor() >= 0 ? fcntl(claim_.descriptor(), F_DUPFD_CLOEXEC, 0)
                                               : open(target().c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC);
        const int error = descriptor_ < 0 ? errno : write_all(descriptor_, text);
        if (error != 0) throw std::runtime_error(complaint(error));
    } else {
        if (!start_beside(text)) start_in_place(text);
        flock(descriptor_, LOCK_EX | LOCK_NB);
    }
    claim_.note_written();
}

/// False where a file cannot be swapped for another: in a closed folder, at a mount point, or with several names.
bool OutputFile::start_beside(std::string_view text) {
    Draft draft(target());
    if (draft.error != 0 || !inherit_attributes(draft.descriptor, target())) return false;
    int error = write_all(draft.descriptor, text);
    // NFS reports a full disk only when a descriptor is closed.
    if (error == 0 && ::close(dup(draft.descriptor)) != 0) error = errno;
    if (error != 0) throw std::runtime_error(complaint(error));
    descriptor_ = draft.rename_to(target());
    return descriptor_ >= 0;
}

void OutputFile::start_in_place(std::string_view text) {
    const BlockedSignals signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    const int file = open(target().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) throw std::runtime_error(complaint(errno));
    // What lies past the old end goes first, because only that can fail for lack of room.
    const off_t old_size = lseek(file, 0, SEEK_END);
    const std::size_t overlap = std::min<std::size_t>(old_size, text.size());
    int error = write_all(file, text.substr(overlap));
    if (error == 0) error = lseek(file, 0, SEEK_SET) == 0 ? write_all(file, text.substr(0, overlap)) : errno;
    if (ftruncate(file, error == 0 ? std::ssize(text) : old_size) != 0 && error == 0) error = errno;
    if (error != 0) {
        ::close(file);
        throw std::runtime_error(complaint(error));
    }
    lseek(file, 0, SEEK_END);
    descriptor_ = file;
}

void OutputFile::close() {
    if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) throw std::runtime_error(complaint(errno));
}

} // namespace rnicsim
