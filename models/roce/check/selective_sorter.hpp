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
        std::uint64_t first_stray = 0; ///< the frame of a response to another QP than the first one's
    };

    void add(const StreamKey& key, Record record);
    const std::map<StreamKey, Conversation>& conversations() const { return conversations_; }

private:
    std::map<StreamKey, Conversation> conversations_;
    std::chrono::nanoseconds latest_{};
    std::uint64_t last_clock_step_ = 0; ///< a frame with an earlier time than the one before it
};

/// The frames at which an adapter may have been reset, and so used a connection's identifier again, the likeliest
/// first: a request's stamp counts from after the one before it, or the capture's clock starts again.
std::vector<std::uint64_t> find_possible_restarts(std::span<const Record> requests);

/// The request from whose PSN on a capture, begun at `start`, must hold every packet that has arrived; or null.
const Record* first_in_full_view(std::span<const Record> requests, std::chrono::nanoseconds start, bool began_late);

} // namespace rnicsim::check
