#include <rnicsim/exec/file_table.hpp>

namespace rnicsim::exec {

FileTable::~FileTable() {
    for (const auto& [inode, file] : files_) event_loop_.unwatch(file->descriptor());
}

FileDescriptor FileTable::open(const std::shared_ptr<File>& file, Process& opener) {
    FileDescriptor program_end = file->open(opener, [this] { threads_.note_wake_up(); });
    files_[file->inode()] = file;
    event_loop_.watch(file->descriptor(), [this, inode = file->inode()] { close(inode); });
    return program_end;
}

void FileTable::close(std::uint64_t inode) {
    std::shared_ptr<File> file = std::move(files_.extract(inode).mapped());
    event_loop_.unwatch(file->descriptor());
    file->close();
    ++releasing_;
    cpu_.spawn("release", [this, file = std::make_shared<std::shared_ptr<File>>(std::move(file))] {
        (*file)->release();
        file->reset();
        --releasing_;
        if (on_released) on_released();
    });
}

} // namespace rnicsim::exec
