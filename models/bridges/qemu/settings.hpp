#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rnicsim::qemu {

/// What the guests of a run share. An empty text stands for the default.
struct Settings {
    std::vector<std::string> command; ///< runs on the first guest; empty for a shell
    std::uint64_t memory = 512 << 20;
    std::uint64_t cpus = 1;
    std::string accelerator = "auto";
    std::string kernel;
    std::string modules;              ///< the kernel's folder under /lib/modules
    std::vector<std::string> drivers; ///< modules to load in place of Debian's
    bool no_driver = false;
    std::string kernel_arguments;
    std::string disk; ///< the first guest boots from it, and takes no job
    std::vector<std::string> shares;
    std::string gdb_script;
    std::vector<std::string> qemu_arguments; ///< for the first guest
    bool show_console = false;

    /// Makes the paths absolute, notes the files as inputs, and rules KVM out where it would lose accesses. The first
    /// `adapters` of the `guests` have the adapter. Throws InputError for what cannot work or would have no effect.
    void settle(std::size_t guests, std::size_t adapters);
    /// Whether the first guest has a debugger's port.
    bool has_debugger() const;
    /// The ids of the networks among `qemu_arguments`. Throws InputError for one that has none.
    std::vector<std::string> own_networks() const;
};

} // namespace rnicsim::qemu
