#pragma once

#include <rnicsim/exec/file.hpp>

namespace rnicsim::exec {

/// A completion channel, or a context's asynchronous events. Each record begins with the program's name for its
/// subject.
class EventFile : public File {
public:
    explicit EventFile(std::size_t record_size) : record_size_(record_size) {}

    /// Removes the unread events about one object, and says how many there were.
    std::uint32_t withdraw(std::uint64_t subject);

private:
    std::size_t record_size_;
};

} // namespace rnicsim::exec
