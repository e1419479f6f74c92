#include <rnicsim/qemu/drivers.hpp>

#include <rnicsim/support/child_process.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/temporary_folder.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

namespace rnicsim::qemu {
namespace {

using ModuleNames = std::vector<std::string>;

ModuleNames stock_modules(const AdapterKind& adapter) {
    if (adapter.has_netdev) return {"mlx5_core", "mlx5_ib"};
    return adapter.interface == "pvrdma" ? ModuleNames{"vmw_pvrdma"} : ModuleNames{};
}

bool lists(const ModuleNames& names, const std::string& name) { return std::ranges::count(names, name) != 0; }

bool is_stock(const std::string& name) {
    return lists(stock_modules({"pvrdma"}), name) || lists(stock_modules({"mlx5", true}), name);
}

/// The file may have been renamed or compressed.
std::string module_name_in(const std::string& file) {
    const TemporaryFolder folder("rnicsim-module");
    const std::string answer = folder.path() / "name";
    std::ofstream(answer).close();
    if (run_program({"/sbin/modinfo", "-F", "name", file}, {.output = answer, .error_prefix = ""}) == 127)
        throw std::runtime_error("--driver needs the Debian package kmod. Install it with: sudo apt install kmod");
    std::string name;
    if (!(std::ifstream(answer) >> name)) throw InputError(in_quotes(file) + " is not a kernel module");
    return name;
}

[[noreturn]] void refuse_unbound(std::size_t guest, const AdapterKind& adapter) {
    const bool is_mlx5 = adapter.interface == "mlx5";
    throw InputError(
        fmt::format("host{}: no driver of Linux binds {}; {}, load your own with --driver, or give --no-driver", guest,
                    is_mlx5 ? "mlx5 on the mailbox" : "the interface " + adapter.interface,
                    is_mlx5 ? "set adapter.mlx5.control_plane=firmware" : "choose pvrdma or mlx5"));
}

} // namespace

Drivers choose_drivers(const Settings& settings, std::span<const AdapterKind> adapters) {
    Drivers drivers{.of_guest = std::vector<ModuleNames>(adapters.size())};
    if (settings.no_driver) return drivers;
    const std::size_t first = settings.disk.empty() ? 0 : 1;
    const auto booted = adapters.subspan(std::min(first, adapters.size()));
    const auto is_unbound = [](const AdapterKind& adapter) { return stock_modules(adapter).empty(); };
    const bool any_unbound = std::ranges::any_of(booted, is_unbound);

    ModuleNames others; // that replace no module of Debian's by name
    for (const std::string& file : settings.drivers) {
        const std::string name = module_name_in(file);
        if (!drivers.own_files.emplace(name, file).second) throw InputError("--driver gives two modules named " + name);
        if (std::ranges::any_of(booted, [&](const auto& adapter) { return lists(stock_modules(adapter), name); }))
            continue;
        if (is_stock(name) && !any_unbound) throw InputError("--driver: no guest has the interface for " + name);
        others.push_back(name);
    }
    for (std::size_t i = first; i < adapters.size(); ++i) {
        ModuleNames& names = drivers.of_guest[i] = stock_modules(adapters[i]);
        if (names.empty() && others.empty()) refuse_unbound(i, adapters[i]);
        if (others.empty() || (any_unbound && !names.empty())) continue;
        std::erase_if(names, [&](const std::string& name) { return !drivers.own_files.contains(name); });
        names.insert(names.end(), others.begin(), others.end());
    }
    return drivers;
}

} // namespace rnicsim::qemu
