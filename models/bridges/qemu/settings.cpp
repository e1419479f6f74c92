#include <rnicsim/qemu/settings.hpp>

#include <rnicsim/support/run_files.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace rnicsim::qemu {
namespace {

void require_path(std::string& path, bool folder) {
    if (path.empty()) return;
    std::error_code error;
    const std::filesystem::path found = std::filesystem::canonical(path, error);
    if (error || is_directory(found) != folder || access(found.c_str(), R_OK) != 0) {
        throw InputError(fmt::format("{} is not a {} that can be read", in_quotes(path), folder ? "folder" : "file"));
    }
    note_input(path);
    path = found;
}

/// QEMU takes an option with one dash or two.
bool is_qemu_option(const std::string& word, const std::string& name) {
    return word == "-" + name || word == "--" + name;
}

bool passes_option(const Settings& settings, const std::string& name) {
    return std::ranges::any_of(settings.qemu_arguments, [&](const auto& word) { return is_qemu_option(word, name); });
}

/// Whether a property of QEMU's -machine begins with `start`.
bool passes_machine_property(const Settings& settings, const std::string& start) {
    const auto sets_it = [&start](const std::string& option, const std::string& value) {
        return (is_qemu_option(option, "machine") || is_qemu_option(option, "M")) &&
               ("," + value).find("," + start) != std::string::npos;
    };
    return std::ranges::adjacent_find(settings.qemu_arguments, sets_it) != settings.qemu_arguments.end();
}

/// QEMU drops one processor's accesses to the adapter while another waits for it. Only emulation can make them take
/// turns.
void settle_accelerator(Settings& settings, std::size_t adapters) {
    if (passes_option(settings, "accel") || passes_option(settings, "enable-kvm") ||
        passes_machine_property(settings, "accel=")) {
        throw InputError("--qemu cannot choose the accelerator: use --accel");
    }
    const bool passes_smp = passes_option(settings, "smp") || passes_machine_property(settings, "smp.");
    if (passes_smp && settings.cpus > 1) throw InputError("--cpus and --qemu each set the processors; give one");
    if (adapters == 0 || (settings.cpus == 1 && !passes_smp && !passes_option(settings, "readconfig"))) return;
    if (settings.accelerator == "kvm") {
        throw InputError("under KVM, QEMU loses accesses to the adapter when a guest has several processors; "
                         "give --accel tcg, or leave the guest one");
    }
    settings.accelerator = "tcg";
}

void refuse_unused_settings(const Settings& settings, std::size_t guests, std::size_t adapters) {
    const auto refuse = [](bool wrong, const char* complaint) {
        if (wrong) throw InputError(complaint);
    };
    const std::size_t from_disk = settings.disk.empty() ? 0 : 1;
    refuse(settings.kernel.empty() && !settings.modules.empty(), "--modules needs --kernel");
    refuse(from_disk != 0 && !settings.command.empty(), "a guest that boots from --disk cannot be given a command");
    refuse(guests == from_disk && !(settings.kernel.empty() && settings.kernel_arguments.empty()),
           "a guest that boots from --disk takes neither --kernel nor --append");
    refuse(!settings.drivers.empty() && settings.no_driver, "--driver and --no-driver contradict each other");
    refuse(!settings.drivers.empty() && adapters == 0, "--driver needs a guest with the adapter");
    refuse(adapters == 1 && from_disk != 0 && (!settings.drivers.empty() || settings.no_driver),
           "a guest that boots from --disk takes neither --driver nor --no-driver");
}

} // namespace

bool Settings::has_debugger() const {
    return !gdb_script.empty() || passes_option(*this, "gdb") || passes_option(*this, "s");
}

std::vector<std::string> Settings::own_networks() const {
    std::vector<std::string> ids;
    for (std::size_t i = 1; i < qemu_arguments.size(); ++i) {
        const std::string& option = qemu_arguments[i - 1];
        const std::string& value = qemu_arguments[i];
        const bool is_netdev = is_qemu_option(option, "netdev");
        const bool is_shorthand = (is_qemu_option(option, "nic") || is_qemu_option(option, "net")) && value != "none";
        if (const std::size_t at = ("," + value).find(",id="); is_netdev && at != std::string::npos) {
            const std::string rest = value.substr(at + 3);
            ids.push_back(rest.substr(0, rest.find(',')));
        } else if (is_netdev || is_shorthand) {
            throw InputError(fmt::format("--qemu {} {}: with the verbs backend, a guest's frames must wait for its "
                                         "receives, so give the network as -netdev TYPE,id=NAME",
                                         option, in_quotes(value)));
        }
    }
    return ids;
}

void Settings::settle(std::size_t guests, std::size_t adapters) {
    for (std::string* file : {&kernel, &disk}) require_path(*file, false);
    for (std::string& file : drivers) require_path(file, false);
    for (std::string& folder : shares) require_path(folder, true);
    require_path(modules, true);
    note_command_inputs(command);
    note_inputs_among(qemu_arguments);
    refuse_unused_settings(*this, guests, adapters);
    settle_accelerator(*this, adapters);
}

} // namespace rnicsim::qemu
