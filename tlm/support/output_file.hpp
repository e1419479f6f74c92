#pragma once

#include <rnicsim/support/run_files.hpp>

#include <cstdint>
#include <string_view>

namespace rnicsim {

/// The one way to write a file. Make it before the work starts: that checks the path, and changes nothing. The old file
/// stays until the first text is safely on the disk, and passes its owner, permissions and links on to the new one.
class OutputFile {
public:
    /// `role` names the output in errors, like "--pcap". Throws InputError if the file cannot be written, is one of
    /// the run's inputs or other outputs, or is being written by another process.
    explicit OutputFile(std::string path, std::string role = {});
    ~OutputFile();

    // These throw std::runtime_error.
    /// The whole content.
    void write(std::string_view content) {
        append(content);
        close();
    }
    /// If this fails, the file is as it was before the call.
    void append(std::string_view text);
    void close();

    const std::string& path() const { return claim_.path(); }
    /// Absolute, with symbolic links followed.
    const std::string& target() const { return claim_.target(); }
    /// A device, a pipe or an inherited descriptor: it cannot be read back, and nothing belongs beside it.
    bool is_stream() const { return is_stream_; }
    /// What has been written so far.
    std::int64_t size() const { return size_; }

private:
    void check_path();
    void start(std::string_view text);
    bool start_beside(std::string_view text);
    void start_in_place(std::string_view text);
    std::string complaint(int error) const;

    OutputClaim claim_;
    bool is_stream_ = false;
    int descriptor_ = -1;
    std::int64_t size_ = 0;
};

} // namespace rnicsim
