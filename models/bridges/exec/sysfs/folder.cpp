#include <rnicsim/exec/sysfs/folder.hpp>

#include <rnicsim/abi/exec_attributes.hpp>

#include <fcntl.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

std::string creating(const std::string& name) { return "create " + name + " in the run's temporary directory"; }

FileDescriptor create_file(int directory, const std::string& name) {
    return FileDescriptor(
        checked(openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444), creating(name)));
}

void write_line(int directory, const std::string& name, std::string_view text) {
    const std::string line = std::string(text) + '\n';
    checked(::write(create_file(directory, name).get(), line.data(), line.size()), creating(name));
}

} // namespace

void Folder::Texts::link(std::string_view text, int directory, const std::string& name) {
    std::string& original = names_[std::string(text)];
    const auto links = [&] { return linkat(folder_.get(), original.c_str(), directory, name.c_str(), 0) == 0; };
    if (!original.empty() && links()) return;
    // A file takes only so many links, and on some file systems none.
    if (original.empty() || errno == EMLINK) {
        original = std::to_string(files_++);
        write_line(folder_.get(), original, text);
        if (links()) return;
    }
    write_line(directory, name, text);
}

Folder::Folder(const std::string& path)
    : directory_(checked(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open " + path)) {}

Folder Folder::add(const std::string& path) const {
    for (std::size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        if (mkdirat(directory_.get(), path.substr(0, end).c_str(), 0755) != 0 && errno != EEXIST)
            checked(-1, creating(path));
    }
    return Folder(FileDescriptor(checked(openat(directory_.get(), path.c_str(), O_PATH | O_CLOEXEC), creating(path))));
}

void Folder::write(const std::string& name, std::string_view text) const { write_line(directory_.get(), name, text); }

// The mode is set afterwards, lest the umask change it.
void Folder::add_live_attribute(const std::string& name) const {
    checked(fchmod(create_file(directory_.get(), name).get(), live_attribute_mode), creating(name));
}

void Folder::add_symlink(const std::string& name, const std::string& target) const {
    checked(symlinkat(target.c_str(), directory_.get(), name.c_str()), creating(name));
}

} // namespace rnicsim::exec
