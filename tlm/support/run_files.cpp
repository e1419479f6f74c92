#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/run_files.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <sstream>

namespace rnicsim {
namespace {

namespace fs = std::filesystem;

/// Paths are kept, not inode numbers, which a file system gives out again.
struct RunFiles {
    std::map<std::string, std::string> inputs{{"/proc/self/exe", "the running program"}}; ///< and as they were typed
    std::vector<const OutputClaim*> outputs;
};

/// Never destroyed, because a user's static object may hold a claim.
RunFiles& run_files() {
    static auto* const files = new RunFiles;
    return *files;
}

std::string path_of_descriptor(int number) { return fmt::format("/proc/self/fd/{}", number); }

/// A file that does not exist yet is known by its target path.
bool is_same_file(const std::string& a, const std::string& b) {
    struct stat first {};
    struct stat second {};
    if (stat(a.c_str(), &first) != 0 || stat(b.c_str(), &second) != 0) return a == b;
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino && !S_ISCHR(first.st_mode);
}

bool names_descriptor(const fs::path& path) {
    std::error_code no_proc;
    return fs::equivalent(path.parent_path(), "/proc/self/fd", no_proc) && fs::is_symlink(path, no_proc);
}

/// Follows links, also to a file that does not exist, but stops at one that stands for a descriptor.
fs::path final_target(const std::string& path, std::error_code& error) {
    constexpr int most_links = 40;
    fs::path target = fs::absolute(path, error);
    for (int links = 0; !error; ++links) {
        target = fs::canonical(target.parent_path(), error) / target.filename();
        std::error_code missing;
        if (error || names_descriptor(target) || !fs::is_symlink(target, missing)) break;
        target = target.parent_path() / fs::read_symlink(target, error);
        if (links == most_links) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
    }
    return target;
}

[[noreturn]] void refuse_overwriting(const std::string& output, const std::string& input) {
    throw InputError(fmt::format("{} would overwrite an input, {}", output, input));
}

} // namespace

void note_input(const std::string& path) {
    std::error_code error;
    if (!fs::is_regular_file(path, error)) return;
    for (const OutputClaim* output : run_files().outputs) {
        if (!output->written_ && is_same_file(path, output->target_)) refuse_overwriting(output->name(), path);
    }
    run_files().inputs.emplace(fs::absolute(path, error), path);
}

void note_inputs_among(const std::vector<std::string>& words) {
    for (std::string word : words) {
        note_input(word);
        if (const std::size_t equals = word.find('='); equals != std::string::npos) note_input(word.substr(equals + 1));
        std::ranges::replace_if(
            word, [](char letter) { return std::strchr("=,;&|<>()'\"", letter) != nullptr; }, ' ');
        std::istringstream parts(word);
        for (std::string part; parts >> part;) note_input(part);
    }
}

void note_command_inputs(const std::vector<std::string>& command) {
    note_inputs_among(command);
    note_input("/dev/stdin");
    const char* folders = std::getenv("PATH");
    if (command.empty() || folders == nullptr || command[0].find('/') != std::string::npos) return;
    std::istringstream list(folders);
    for (std::string folder; std::getline(list, folder, ':');) note_input(fs::path(folder) / command[0]);
}

void forget_input(const std::string& path) {
    std::erase_if(run_files().inputs, [&path](const auto& input) { return is_same_file(input.first, path); });
}

OutputClaim::OutputClaim(std::string path, std::string role) : path_(std::move(path)), role_(std::move(role)) {
    if (path_.empty()) throw InputError("the name of an output file is empty");
    std::error_code error;
    const fs::path target = final_target(path_, error);
    if (error) throw InputError(fmt::format("cannot write {}: {}", path_, error.message()));
    target_ = target;
    if (names_descriptor(target)) named_ = std::stoi(target.filename());
    refuse_clashes();
    if (named_ >= 0) take_descriptor();
    run_files().outputs.push_back(this);
}

OutputClaim::~OutputClaim() {
    std::erase(run_files().outputs, this);
    if (diverts_) {
        std::fflush(stdout);
        dup2(copy_, STDOUT_FILENO);
    }
    if (copy_ >= 0) close(copy_);
}

bool OutputClaim::is_free(const std::string& path) {
    std::error_code error;
    if (fs::exists(fs::symlink_status(path, error))) return false;
    return std::ranges::count(run_files().outputs, final_target(path, error).string(), &OutputClaim::target_) == 0;
}

void OutputClaim::refuse_clashes() const {
    for (const auto& [input, typed] : run_files().inputs) {
        if (is_same_file(input, target_)) refuse_overwriting(name(), typed);
    }
    for (const OutputClaim* other : run_files().outputs) {
        if (is_same_file(other->target_, target_) || (other->diverts_ && named_ == STDOUT_FILENO))
            throw InputError(fmt::format("{} and {} name the same file", other->name(), name()));
    }
    for (const auto& [number, stream] : {std::pair{STDOUT_FILENO, "output"}, {STDERR_FILENO, "error"}}) {
        if (named_ < 0 && is_same_file(path_of_descriptor(number), target_))
            throw InputError(fmt::format("{} and standard {} go to the same file", name(), stream));
    }
}

void OutputClaim::take_descriptor() {
    if ((fcntl(named_, F_GETFL) & O_ACCMODE) == O_RDONLY)
        throw InputError(fmt::format("cannot write {}: it is open only for reading", path_));
    copy_ = fcntl(named_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy_ < 0) throw InputError(fmt::format("cannot write {}: {}", path_, std::strerror(errno)));
    target_ = path_of_descriptor(copy_);
    diverts_ = is_same_file(target_, path_of_descriptor(STDOUT_FILENO));
    if (!diverts_) return;
    std::fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

} // namespace rnicsim
