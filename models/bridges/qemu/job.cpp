#include <rnicsim/bridges/qemu/job.hpp>

#include <rnicsim/bridges/qemu/child.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/text.hpp>

#include <fmt/core.h>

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

void write_job_file(const std::string& path, const std::string& text) {
    std::ofstream file(path);
    if (!(file << text).flush()) throw InputError("cannot write " + in_quotes(path));
}

void require_path(std::string& path, bool folder) {
    if (path.empty()) return;
    std::error_code error;
    const fs::path found = fs::canonical(path, error);
    if (error || fs::is_directory(found) != folder || access(found.c_str(), R_OK) != 0) {
        throw InputError(fmt::format("{} is not a {} that can be read", in_quotes(path), folder ? "folder" : "file"));
    }
    path = found;
}

} // namespace

Job::Folder::Folder() {
    std::string name = fs::absolute(fs::temp_directory_path() / "rnicsim-vm-XXXXXX");
    bridges::checked(mkdtemp(name.data()) == nullptr ? -1 : 0, "create " + name);
    path = name;
}

Job::Folder::~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
}

Job::Job(Settings settings, std::span<const bridges::Station> stations, std::size_t guests, std::size_t adapters)
    : settings_(std::move(settings)) {
    check_settings();
    write_settings(stations, guests, adapters);
    if (!settings_.command.empty()) write_job_file(path("command"), shell_line("exec", settings_.command));
    if (!settings_.gdb_script.empty()) write_gdb_script();

    const fs::path scripts = fs::read_symlink("/proc/self/exe").parent_path() / RNICSIM_GUEST_FROM_BINDIR;
    Child prepare({scripts / "prepare", path(), settings_.accelerator, settings_.kernel, settings_.modules}, {},
                  Child::Terminal::shared);
    if (prepare.wait() != 0) throw std::runtime_error("the guest could not be prepared");
}

void Job::check_settings() {
    for (std::string* file : {&settings_.kernel, &settings_.driver, &settings_.disk}) require_path(*file, false);
    for (std::string& folder : settings_.shares) require_path(folder, true);
    require_path(settings_.modules, true);
    if (settings_.kernel.empty() && !settings_.modules.empty()) throw InputError("--modules needs --kernel");
    if (!settings_.disk.empty() && !settings_.command.empty()) {
        throw InputError("a guest that boots from --disk cannot be given a command");
    }
}

void Job::write_settings(std::span<const bridges::Station> stations, std::size_t guests, std::size_t adapters) const {
    const char* programs = getenv("PATH");
    std::string text = fmt::format("guests={} adapters={} no_driver={} gdb={}\n", guests, adapters,
                                   settings_.no_driver ? "yes" : "", settings_.gdb_script.empty() ? "" : "yes");
    text += fmt::format("directory={} host_path={} module={}\n", shell_word(fs::current_path().string()),
                        shell_word(programs != nullptr ? programs : "/usr/bin:/bin"), shell_word(settings_.driver));
    for (std::size_t i = 0; i < stations.size(); ++i) {
        const std::uint32_t address = stations[i].ipv4;
        text += fmt::format("export RNICSIM_ADDR{}={}.{}.{}.{}\n", i, address >> 24, address >> 16 & 0xff,
                            address >> 8 & 0xff, address & 0xff);
    }
    write_job_file(path("settings"), text + shell_line("set --", settings_.shares));
}

void Job::write_gdb_script() const {
    const bool waits = settings_.disk.empty() && !settings_.no_driver;
    const std::string folder = shell_word(path());
    std::string text = "set architecture i386:x86-64\n";
    text += fmt::format("shell while [ -d {0} ] && [ ! -e {0}{1} ]; do sleep 0.2; done\n", folder,
                        waits ? "symbols" : "gdb");
    if (waits) text += fmt::format("with confirm off -- source {}\n", path("symbols"));
    text += fmt::format("target remote {}\nshell touch {}attached\n", path("gdb"), folder);
    write_job_file(settings_.gdb_script, text);
}

std::optional<int> Job::exit_status() const {
    int status = 0;
    return std::ifstream(path("status")) >> status ? std::optional(status & 0xff) : std::nullopt;
}

} // namespace rnicsim::qemu
