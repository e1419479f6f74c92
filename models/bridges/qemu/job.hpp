#pragma once

#include <rnicsim/bridges/ethernet/neighbours.hpp>
#include <rnicsim/bridges/qemu/settings.hpp>

#include <filesystem>

namespace rnicsim::qemu {

/// A temporary folder that the guests mount: their kernel, what they are to do, and what came of it.
/// The scripts in guest/ are the other side.
class Job {
public:
    /// Builds the cached guest if need be. The first `adapters` of the `guests` have the simulated adapter, and
    /// `stations` may list further peers. Throws InputError for settings that cannot work.
    Job(Settings settings, std::span<const bridges::Station> stations, std::size_t guests, std::size_t adapters);

    /// With absolute paths.
    const Settings& settings() const { return settings_; }
    std::string path(const std::string& name = {}) const { return folder_.path / name; }
    bool uses_kvm() const { return std::filesystem::exists(path("kvm")); }
    bool has_started(std::size_t guest) const { return std::filesystem::exists(path("ready" + std::to_string(guest))); }
    /// Of the command or the shell, once it has ended.
    std::optional<int> exit_status() const;

private:
    struct Folder {
        Folder();
        ~Folder();
        std::filesystem::path path;
    };

    void check_settings();
    void write_settings(std::span<const bridges::Station> stations, std::size_t guests, std::size_t adapters) const;
    void write_gdb_script() const;

    Settings settings_;
    Folder folder_;
};

} // namespace rnicsim::qemu
