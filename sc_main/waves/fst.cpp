#include <rnicsim/platform/waves/fst.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/trace_file.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace rnicsim {
namespace {

/// Says whether it could be started and succeeded.
bool run_vcd2fst(const std::string& input, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "vcd2fst");
    std::vector<char*> pointers(arguments.size() + 1);
    std::ranges::transform(arguments, pointers.begin(), [](std::string& text) { return text.data(); });
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    // A process group of its own keeps Ctrl-C from it.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    pid_t child = 0;
    int status = posix_spawnp(&child, "vcd2fst", &files, &attributes, pointers.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    while (status == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

/// vcd2fst does not notice a full disk. Its file is a chain of blocks, each a type and a big-endian length, and the
/// last is the hierarchy.
bool is_whole_fst(const std::string& path) {
    constexpr int hierarchy = 4, hierarchy_lz4 = 6, hierarchy_lz4_twice = 7;
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    const std::streamoff size = file.tellg();
    int type = 0;
    for (std::streamoff at = 0; at < size;) {
        type = file.seekg(at).get();
        std::uint64_t length = 0;
        for (int i = 0; i < 8; ++i) length = length << 8 | (file.get() & 0xff);
        if (!file || length < 8 || length >= static_cast<std::uint64_t>(size - at)) return false;
        at += 1 + static_cast<std::streamoff>(length);
    }
    return type == hierarchy || type == hierarchy_lz4 || type == hierarchy_lz4_twice;
}

bool try_conversion(const std::string& vcd, const std::string& fst) {
    if (run_vcd2fst(vcd, {"--vcdname=-", "--fstname=" + fst}) && is_whole_fst(fst)) return true;
    ::unlink(fst.c_str());
    ::unlink((fst + ".hier").c_str());
    return false;
}

} // namespace

void prepare_fst(const std::string& fst) {
    if (!run_vcd2fst("/dev/null", {"--help"}))
        throw InputError("FST needs the program vcd2fst, which comes with GTKWave");
    // vcd2fst removes whatever has that name.
    std::error_code ignored;
    if (const auto status = std::filesystem::status(fst, ignored); exists(status) && !is_regular_file(status))
        throw InputError(fmt::format("cannot write {}: FST needs a regular file", fst));
    TraceFile(fst).close();
    ::unlink(fst.c_str());
}

std::string convert_to_fst(const std::string& vcd, const std::string& fst, bool remove_vcd) {
    if (try_conversion(vcd, fst)) {
        if (remove_vcd) ::unlink(vcd.c_str());
        return {};
    }
    // On a full disk, convert elsewhere, and use the room that the VCD file leaves.
    std::error_code error;
    std::string folder = std::filesystem::temp_directory_path(error) / "rnicsim-XXXXXX";
    const bool has_folder = remove_vcd && !error && mkdtemp(folder.data()) != nullptr;
    const std::string elsewhere = folder + "/waves.fst";
    const bool converted = has_folder && try_conversion(vcd, elsewhere);
    if (converted) ::unlink(vcd.c_str());
    if (converted && !std::filesystem::copy_file(elsewhere, fst, error)) {
        ::unlink(fst.c_str());
        return fmt::format("cannot write {}: {}. The waves are in {}", fst, error.message(), elsewhere);
    }
    if (has_folder) std::filesystem::remove_all(folder, error);
    return converted ? "" : fmt::format("vcd2fst could not write {}; is the disk full? The waves are in {}", fst, vcd);
}

} // namespace rnicsim
