#include <rnicsim/support/own_files.hpp>

namespace rnicsim {

std::filesystem::path own_file(const std::filesystem::path& name) {
    const auto programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    return (programs / RNICSIM_OWN_FILES_FROM_BINDIR / name).lexically_normal();
}

} // namespace rnicsim
