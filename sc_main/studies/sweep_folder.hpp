#pragma once

#include <rnicsim/support/file_descriptor.hpp>

#include <cstdint>
#include <filesystem>

namespace rnicsim {

/// The folder in which a sweep keeps its finished points. It goes with this object if nothing is left in it.
class SweepFolder {
public:
    /// A sweep has the folder to itself; the shares that it hands to a runner only add to it.
    enum class User : std::uint8_t { sweep, share };

    /// Makes the folder if need be. Throws InputError if that fails, or if another sweep is using it.
    SweepFolder(std::filesystem::path path, User user);
    SweepFolder(const SweepFolder&) = delete;
    SweepFolder& operator=(const SweepFolder&) = delete;
    ~SweepFolder();

    std::filesystem::path point_file(std::uint64_t key) const;
    std::filesystem::path share_script() const { return path_ / "share.sh"; }
    /// Removes every point, those of earlier grids too, and the share script, but nothing else.
    void remove_points() const;

private:
    void make() const;
    /// False if the last sweep has taken the lock file or the folder away meanwhile.
    bool lock();
    std::filesystem::path lock_file() const { return path_ / "sweep.lock"; }

    std::filesystem::path path_;
    FileDescriptor lock_;
};

} // namespace rnicsim
