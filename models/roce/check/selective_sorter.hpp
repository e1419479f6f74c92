#pragma once

#include <rnicsim/check/stream.hpp>

#include <map>

namespace rnicsim::check {

/// Sorts the packets of selective repeat into connections. Each names its own, so nothing has to be guessed.
class SelectiveSorter {
public:
    struct Conversation {
        Stream requests;
        Stream responses;
    };

    void add(const StreamKey& key, Record record);
    const std::map<StreamKey, Conversation>& conversations() const { return conversations_; }

private:
    std::map<StreamKey, Conversation> conversations_;
};

/// The request from whose PSN on a capture, begun at `start`, must hold every packet that has arrived; or null.
const Record* first_in_full_view(std::span<const Record> requests, std::chrono::nanoseconds start, bool began_late);

} // namespace rnicsim::check
