#pragma once

#include <rnicsim/support/input_error.hpp>

#include <cstring>
#include <filesystem>

namespace rnicsim {

/// A private folder that goes, with all that it holds, when this object does.
class TemporaryFolder {
public:
    /// $TMPDIR, or /tmp.
    static std::filesystem::path usual_place() {
        const char* folder = std::getenv("TMPDIR");
        return folder != nullptr && *folder != '\0' ? folder : "/tmp";
    }

    /// Its name begins with `stem`. Throws InputError.
    explicit TemporaryFolder(const std::string& stem, const std::filesystem::path& place = usual_place()) {
        std::string name = std::filesystem::absolute(place / (stem + "-XXXXXX"));
        if (mkdtemp(name.data()) == nullptr)
            throw InputError("cannot make a temporary folder in " + place.string() + ": " + std::strerror(errno));
        path_ = name;
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        if (!kept_) std::filesystem::remove_all(path_, ignored);
    }

    const std::filesystem::path& path() const { return path_; }
    void keep() { kept_ = true; }

private:
    std::filesystem::path path_;
    bool kept_ = false;
};

} // namespace rnicsim
