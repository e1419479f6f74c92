#include <rnicsim/exec/uverbs/event_file.hpp>

namespace rnicsim::exec {

std::uint32_t EventFile::withdraw(std::uint64_t subject) {
    const std::vector<std::uint8_t> unread = unqueue();
    std::uint32_t withdrawn = 0;
    for (std::size_t at = 0; at + record_size_ <= unread.size(); at += record_size_) {
        if (load<std::uint64_t>(&unread[at]) == subject) {
            ++withdrawn;
        } else {
            queue({&unread[at], record_size_});
        }
    }
    return withdrawn;
}

} // namespace rnicsim::exec
