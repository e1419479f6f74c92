#pragma once

#include <rnicsim/check/stream.hpp>

#include <map>

namespace rnicsim::check {

/// Sorts packets into streams. It parts those to one QP number where they may have another partner than before.
class StreamSorter {
public:
    explicit StreamSorter(bool may_reconnect) : may_reconnect_(may_reconnect) {}

    /// The record's position is its PSN.
    void add(const StreamKey& key, Record record);
    void see(const ManagementMessage& message) { agreements_.see(message); }
    const std::vector<Stream>& streams() const { return streams_; }

private:
    struct Latest {
        std::size_t stream = 0;
        Position furthest = 0;            ///< of the responses with an MSN
        std::uint32_t message_number = 0; ///< of that one
    };

    bool may_answer_another(const StreamKey& key, const Latest& latest, const Record& response) const;

    bool may_reconnect_;
    Agreements agreements_;
    std::vector<Stream> streams_;
    std::map<StreamKey, Latest> latest_;
    /// For a requester and a responder, the last request that began a stream, jumped, or came from another port.
    std::map<std::pair<Gid, Gid>, Record> last_jump_;
    /// Likewise, the frame of the last request whose PSN was far from all that its QP had seen.
    std::map<std::pair<Gid, Gid>, std::uint64_t> last_reconnection_;
};

} // namespace rnicsim::check
