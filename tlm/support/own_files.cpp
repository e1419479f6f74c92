#include <rnicsim/support/own_files.hpp>

namespace rnicsim {
namespace {

std::filesystem::path from_program(const std::filesystem::path& path) {
    return (std::filesystem::read_symlink("/proc/self/exe").parent_path() / path).lexically_normal();
}

} // namespace

std::filesystem::path own_file(const std::filesystem::path& name) {
    return from_program(RNICSIM_OWN_FILES_FROM_BINDIR / name);
}

std::filesystem::path own_data(const std::filesystem::path& name) {
    return from_program(RNICSIM_OWN_DATA_FROM_BINDIR / name);
}

} // namespace rnicsim
