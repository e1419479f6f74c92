#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/trace_file.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace rnicsim {

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) throw InputError(fmt::format("cannot write {}: {}", path_, std::strerror(errno)));
}

void TraceFile::flush() {
    for (std::string_view rest = buffer; !rest.empty() && error_.empty();) {
        const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
        if (written < 0 && errno != EINTR) fail();
        if (written > 0) rest.remove_prefix(written);
    }
    whole_bytes_ += static_cast<std::int64_t>(buffer.size());
    buffer.clear();
}

void TraceFile::fail() {
    error_ = fmt::format("cannot write {}: {}", path_, std::strerror(errno));
    if (::ftruncate(descriptor_, whole_bytes_) == 0)
        error_ += fmt::format("; its first {} bytes are good", whole_bytes_);
}

void TraceFile::close() {
    if (descriptor_ < 0) return;
    flush();
    if (::close(std::exchange(descriptor_, -1)) != 0 && error_.empty()) fail();
}

} // namespace rnicsim
