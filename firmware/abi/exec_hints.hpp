/// Finds the programs that will not get the preloaded library, and so see no adapter. It allocates nothing, because
/// it also runs between vfork() and exec().
#pragma once

#include <rnicsim/abi/exec_protocol.hpp>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {

inline constexpr const char* library_name = "librnicsim-uverbs.so";
/// In the run's directory: hints about programs that may not have wanted an adapter. They are shown if the command
/// fails.
inline constexpr const char* hints_name = "hints";

inline bool keeps_library(const char* const* environment) {
    bool has_directory = false;
    bool has_library = false;
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const std::string_view entry = *environment;
        has_directory = has_directory || entry.starts_with(directory_variable);
        has_library = has_library || (entry.starts_with("LD_PRELOAD=") && entry.find(library_name) != entry.npos);
    }
    return has_directory && has_library;
}

inline bool is_static(ConstBytes image) {
    if (image.size() < sizeof(Elf64_Ehdr) || memcmp(image.data(), ELFMAG, SELFMAG) != 0) return false;
    const auto header = load<Elf64_Ehdr>(image.data());
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phoff > image.size() ||
        header.e_phnum * sizeof(Elf64_Phdr) > image.size() - header.e_phoff)
        return false;
    for (std::size_t i = 0; i < header.e_phnum; ++i) {
        if (load<Elf64_Phdr>(&image[header.e_phoff + i * sizeof(Elf64_Phdr)]).p_type == PT_INTERP) return false;
    }
    return true;
}

/// Returns a descriptor, or a negative number.
inline long open_program(const char* name, bool searches_path) {
    constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    if (!searches_path || strchr(name, '/') != nullptr)
        return syscall(SYS_access, name, X_OK) == 0 ? syscall(SYS_open, name, flags) : -1;
    const char* path = getenv("PATH");
    for (const char* folder = path != nullptr ? path : "/bin:/usr/bin"; *folder != 0;) {
        const std::size_t length = strcspn(folder, ":");
        std::array<char, PATH_MAX> full;
        snprintf(full.data(), full.size(), "%.*s/%s", static_cast<int>(length), folder, name);
        if (syscall(SYS_access, full.data(), X_OK) == 0) return syscall(SYS_open, full.data(), flags);
        folder += length + (folder[length] != 0 ? 1 : 0);
    }
    return -1;
}

/// Says so at once if the program is one that uses verbs.
inline void hint_if_out_of_reach(const char* name, bool searches_path, bool has_library, const char* directory) {
    const long file = open_program(name, searches_path);
    if (file < 0) return;
    const long size = syscall(SYS_lseek, file, 0L, SEEK_END);
    const long mapping = syscall(SYS_mmap, nullptr, size, PROT_READ, MAP_PRIVATE, file, 0L);
    syscall(SYS_close, file);
    if (mapping == -1) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const ConstBytes image{reinterpret_cast<const std::uint8_t*>(mapping), static_cast<std::size_t>(size)};
    const auto mentions = [image](std::string_view word) {
        return memmem(image.data(), image.size(), word.data(), word.size()) != nullptr;
    };
    const char* cause = is_static(image) ? "is linked statically, so it sees no adapter; link it dynamically"
                        : has_library
                            ? nullptr
                            : "is started without LD_PRELOAD or RNICSIM_EXEC_DIR, so it sees no adapter; keep both";
    const bool is_certain =
        cause != nullptr && (mentions("libibverbs") || mentions("librdmacm") || mentions("infiniband_verbs"));
    syscall(SYS_munmap, mapping, size);
    if (cause == nullptr) return;

    std::array<char, PATH_MAX> text;
    snprintf(text.data(), text.size(), "%s/%s", directory, hints_name);
    const long out =
        is_certain ? STDERR_FILENO : syscall(SYS_open, text.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    snprintf(text.data(), text.size(), "rnicsim exec: hint: %.1000s %s\n", name, cause);
    syscall(SYS_write, out, text.data(), strlen(text.data()));
    if (!is_certain) syscall(SYS_close, out);
}

} // namespace rnicsim::exec
