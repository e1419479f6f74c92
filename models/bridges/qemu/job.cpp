#include <rnicsim/qemu/job.hpp>

#include <rnicsim/support/child_process.hpp>
#include <rnicsim/support/own_files.hpp>

#include <fmt/format.h>

#include <fstream>

namespace rnicsim::qemu {
namespace {

namespace fs = std::filesystem;

std::string shell_word(std::string_view text) {
    std::string word = "'";
    for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return word + "'";
}

std::string shell_line(std::string line, const std::vector<std::string>& words) {
    for (const std::string& word : words) line += " " + shell_word(word);
    return line + "\n";
}

/// Linux takes RoCE's MTU from the netdev's: in its connection manager, and in the mlx5 driver.
std::uint64_t mtu_for(const AdapterKind& adapter) {
    constexpr std::uint64_t headers = 104;
    const bool keeps_ipv6 = adapter.roce_mtu == 1024 || (adapter.roce_mtu < 1024 && !adapter.has_netdev);
    return keeps_ipv6 ? 1500 : adapter.roce_mtu + headers; // IPv6 needs 1280
}

} // namespace

Job::Job(Settings settings, std::span<const bridges::Station> stations, std::size_t guests,
         std::vector<AdapterKind> adapters)
    : settings_(std::move(settings)), adapters_(std::move(adapters)) {
    write_drivers();
    if (!settings_.gdb_script.empty()) gdb_script_.emplace(settings_.gdb_script, "--gdb");
    write_settings(stations, guests);
    if (!settings_.command.empty()) OutputFile(path("command")).write(shell_line("exec", settings_.command));

    ChildProcess prepare(
        {own_file("guest/prepare"), path(), settings_.accelerator, settings_.kernel, settings_.modules}, {},
        ChildProcess::Terminal::shared);
    if (prepare.wait() != 0) throw std::runtime_error("the guest could not be prepared");
    note_input(fs::read_symlink(path("kernel")));
}

void Job::write_settings(std::span<const bridges::Station> stations, std::size_t guests) const {
    const char* programs = getenv("PATH");
    std::string text = fmt::format("guests={} managed={} gdb={}\n", guests, has_management_network() ? "yes" : "",
                                   settings_.gdb_script.empty() ? "" : "yes");
    text += fmt::format("directory={} job_on_host={} host_path={}\n", shell_word(fs::current_path().string()),
                        shell_word(path()), shell_word(programs != nullptr ? programs : "/usr/bin:/bin"));
    for (std::size_t i = 0; i < stations.size(); ++i) {
        const std::uint32_t address = stations[i].ipv4;
        text += fmt::format("export RNICSIM_ADDR{}={}.{}.{}.{}\n", i, address >> 24, address >> 16 & 0xff,
                            address >> 8 & 0xff, address & 0xff);
    }
    OutputFile(path("settings")).write(text + shell_line("set --", settings_.shares));
}

void Job::write_drivers() const {
    const Drivers drivers = choose_drivers(settings_, adapters_);
    fs::create_directory(path("drivers"));
    for (const auto& [name, file] : drivers.own_files) fs::create_symlink(file, path("drivers/" + name + ".ko"));
    for (std::size_t i = 0; i < adapters_.size(); ++i) {
        OutputFile(path(fmt::format("adapter{}", i)))
            .write(fmt::format("card={} mtu={} modules={}\n", has_netdev(i) ? "mlx5" : "vmxnet3", mtu_for(adapters_[i]),
                               shell_word(fmt::to_string(fmt::join(drivers.of_guest[i], " ")))));
    }
}

void Job::write_gdb_script() {
    if (!gdb_script_) return;
    const bool waits = !adapters_.empty() && settings_.disk.empty() && !settings_.no_driver;
    const std::string folder = shell_word(path());
    std::string text = "set architecture i386:x86-64\n";
    text += fmt::format("shell while [ -d {0} ] && [ ! -e {0}{1} ]; do sleep 0.2; done\n", folder,
                        waits ? "symbols" : "gdb");
    if (waits) text += fmt::format("with confirm off -- source {}\n", path("symbols"));
    text += fmt::format("target remote {}\nshell touch {}attached\n", path("gdb"), folder);
    gdb_script_->write(text);
}

std::optional<int> Job::exit_status() const {
    int status = 0;
    return std::ifstream(path("status")) >> status ? std::optional(status & 0xff) : std::nullopt;
}

} // namespace rnicsim::qemu
