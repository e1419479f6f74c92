#pragma once

#include <rnicsim/support/file_descriptor.hpp>

#include <string>
#include <string_view>
#include <unordered_map>

namespace rnicsim::exec {

/// A directory that is being filled with read-only attributes. Its operations throw if the file system refuses.
class Folder {
public:
    /// Files with the same text are links to one, because a thousand hosts have 100,000 of them, and few texts.
    class Texts {
    public:
        /// Keeps them in a new directory.
        explicit Texts(const Folder& parent) : folder_(parent.add("texts").directory_) {}
        void link(std::string_view text, int directory, const std::string& name);

    private:
        FileDescriptor folder_;
        std::unordered_map<std::string, std::string> names_; ///< by text
        std::size_t files_ = 0;
    };

    /// Opens one that exists.
    explicit Folder(const std::string& path);

    /// Creates a directory, and those that lead to it.
    Folder add(const std::string& path) const;
    /// Each writes one line; the second is for a text that other files have too.
    void write(const std::string& name, std::string_view text) const;
    void write(const std::string& name, std::string_view text, Texts& texts) const {
        texts.link(text, directory_.get(), name);
    }
    /// It is empty until a program opens it.
    void add_live_attribute(const std::string& name) const;
    void add_symlink(const std::string& name, const std::string& target) const;

private:
    explicit Folder(FileDescriptor directory) : directory_(std::move(directory)) {}

    FileDescriptor directory_;
};

} // namespace rnicsim::exec
