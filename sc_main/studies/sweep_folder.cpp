#include <rnicsim/studies/sweep_folder.hpp>

#include <rnicsim/support/text.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>

namespace rnicsim {

SweepFolder::SweepFolder(std::filesystem::path path, User user) : path_(std::move(path)) {
    do make();
    while (user == User::sweep && !lock());
}

SweepFolder::~SweepFolder() {
    if (!lock_) return;
    unlink(lock_file().c_str());
    rmdir(path_.c_str());
}

void SweepFolder::make() const {
    std::error_code error;
    std::filesystem::create_directory(path_, error);
    if (error) throw InputError(fmt::format("cannot make the folder {}: {}", path_.string(), error.message()));
}

bool SweepFolder::lock() {
    FileDescriptor file(open(lock_file().c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file && errno == ENOENT) return false;
    if (!file) throw InputError(fmt::format("cannot write in {}: {}", path_.string(), std::strerror(errno)));
    // Some cluster file systems have no locks. A point's file appears whole there too.
    if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        throw InputError(fmt::format("another sweep is running with the same output, in {}", path_.string()));
    struct stat status {};
    if (fstat(file.get(), &status) == 0 && status.st_nlink == 0) return false;
    lock_ = std::move(file);
    return true;
}

std::filesystem::path SweepFolder::point_file(std::uint64_t key) const {
    return path_ / fmt::format("{:016x}.json", key);
}

void SweepFolder::remove_points() const {
    std::string pattern;
    for (int digit = 0; digit < 16; ++digit) pattern += "[0-9a-f]";
    pattern += ".json*";
    unlink(share_script().c_str());
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(path_, ignored)) {
        if (fnmatch(pattern.c_str(), entry.path().filename().c_str(), 0) == 0) unlink(entry.path().c_str());
    }
}

} // namespace rnicsim
