#include <rnicsim/observe/waves/fst.hpp>

#include <rnicsim/support/child_process.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

namespace rnicsim {
namespace {

/// Says whether it could be started and succeeded.
bool run_vcd2fst(const std::string& input, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "vcd2fst");
    try {
        return run_program(arguments, {.parent_death_signal = 0,
                                       .own_process_group = true,
                                       .input = input,
                                       .output = "/dev/null",
                                       .error_prefix = ""}) == 0;
    } catch (const std::system_error&) {
        return false;
    }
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

/// The file gets a folder to itself, because vcd2fst also writes and removes others beside it.
std::string fst_in(const TemporaryFolder& folder) { return folder.path() / "waves.fst"; }

bool try_conversion(const std::string& vcd, const std::filesystem::path& place,
                    std::optional<TemporaryFolder>& folder) {
    try {
        folder.emplace("rnicsim-fst", place);
    } catch (const InputError&) {
        return false;
    }
    return run_vcd2fst(vcd, {"--vcdname=-", "--fstname=" + fst_in(*folder)}) && is_whole_fst(fst_in(*folder));
}

} // namespace

FstFile::FstFile(const std::string& path, const std::string& vcd) : file_(path), vcd_(vcd), owns_vcd_(vcd.empty()) {
    if (!run_vcd2fst("/dev/null", {"--help"}))
        throw InputError("FST needs the program vcd2fst, which comes with GTKWave");
    if (!owns_vcd_) return;
    vcd_ = file_.is_stream() ? (vcd_folder_.emplace("rnicsim-vcd").path() / "waves.vcd").string() : path + ".vcd";
    for (unsigned number = 2; !OutputClaim::is_free(vcd_); ++number) vcd_ = fmt::format("{}.{}.vcd", path, number);
}

std::string FstFile::convert() {
    std::optional<TemporaryFolder> folder;
    if (try_conversion(vcd_, TemporaryFolder::usual_place(), folder) ||
        try_conversion(vcd_, std::filesystem::absolute(vcd_).parent_path(), folder)) {
        return deliver(*folder);
    }
    if (vcd_folder_) vcd_folder_->keep();
    return fmt::format("vcd2fst could not write {}; is the disk full? The waves are in {}", file_.path(), vcd_);
}

std::string FstFile::deliver(TemporaryFolder& converted) {
    // First, because a full disk has no other room.
    if (owns_vcd_) ::unlink(vcd_.c_str());
    try {
        std::string content(std::filesystem::file_size(fst_in(converted)), '\0');
        if (!std::ifstream(fst_in(converted), std::ios::binary).read(content.data(), std::ssize(content)))
            throw std::runtime_error("cannot read what vcd2fst has written");
        file_.write(content);
        return {};
    } catch (const std::runtime_error& error) {
        if (owns_vcd_) converted.keep();
        return fmt::format("{}. The waves are in {}", error.what(), owns_vcd_ ? fst_in(converted) : vcd_);
    }
}

} // namespace rnicsim
