#pragma once

#include <rnicsim/frames/neighbours.hpp>
#include <rnicsim/qemu/drivers.hpp>
#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/temporary_folder.hpp>

#include <algorithm>
#include <optional>

namespace rnicsim::qemu {

/// A temporary folder that the guests mount: their kernel, what they are to do, and what came of it.
/// The scripts in guest/ are the other side.
class Job {
public:
    /// Builds the cached guest if need be. The first of the `guests` have the `adapters`, and
    /// `stations` may list further peers. `settings` must have been settled. Throws InputError.
    Job(Settings settings, std::span<const bridges::Station> stations, std::size_t guests,
        std::vector<AdapterKind> adapters);

    /// With absolute paths.
    const Settings& settings() const { return settings_; }
    std::string path(const std::string& name = {}) const { return folder_.path() / name; }
    bool has_netdev(std::size_t guest) const { return guest < adapters_.size() && adapters_[guest].has_netdev; }
    /// Whether rnicsim-on has a network of its own, because the guests' hangs on a driver and on the fabric.
    bool has_management_network() const { return std::ranges::any_of(adapters_, &AdapterKind::has_netdev); }
    bool uses_kvm() const { return std::filesystem::exists(path("kvm")); }
    bool has_started(std::size_t guest) const { return std::filesystem::exists(path("ready" + std::to_string(guest))); }
    /// Of the command or the shell, once it has ended.
    std::optional<int> exit_status() const;

    /// Does nothing unless the settings ask for one. Throws std::runtime_error.
    void write_gdb_script();

private:
    void write_settings(std::span<const bridges::Station> stations, std::size_t guests) const;
    void write_drivers() const;

    Settings settings_;
    std::vector<AdapterKind> adapters_;
    std::optional<OutputFile> gdb_script_;
    TemporaryFolder folder_{"rnicsim-vm"};
};

} // namespace rnicsim::qemu
