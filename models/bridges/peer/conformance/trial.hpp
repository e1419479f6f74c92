/// What every case is written with.
#pragma once

#include <rnicsim/conformance/design.hpp>
#include <rnicsim/conformance/offer.hpp>
#include <rnicsim/golden/peer.hpp>
#include <rnicsim/support/random.hpp>

namespace rnicsim::conformance {

using Data = std::vector<std::uint8_t>;
/// Returns once the peer's time has reached the deadline, or has seen another frame; perhaps sooner.
using Wait = std::function<void(Time deadline)>;

class Failure : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

template <typename... Values>
void require(bool holds, fmt::format_string<Values...> complaint, Values&&... values) {
    if (!holds) throw Failure(fmt::format(complaint, std::forward<Values>(values)...));
}

/// A frame that has passed the design's pins.
struct Seen {
    std::uint64_t number = 0;
    Time time{};
    bool from_design = false;
    golden::Frame frame;
    std::optional<roce::Packet> packet{}; ///< if it is sound; it points into `frame`
};

/// A QP of the design's and one of the peer's, each with a region of the same size.
struct Pair {
    Connection connection;
    Endpoint design;
    Endpoint peer;
    Data memory;            ///< what the design's region should hold
    std::size_t unread = 0; ///< the first frame that next() has not passed
};

/// One run of one case. Whatever finds the design at fault throws Failure.
class Trial {
public:
    golden::Peer& peer;
    Design& design;
    const Offer& offer;

    Trial(golden::Peer& peer, Design& design, const Offer& offer, Wait wait, std::uint32_t number);
    ~Trial();

    /// The smallest MTU that is offered, a region of a few packets, and a time-out that never comes.
    Connection usual();
    Connection usual(std::uint16_t mtu);
    /// Both regions get random bytes.
    Pair& connect(Connection connection);
    Pair& connect() { return connect(usual()); }
    /// Checks that the design's memory is as it should be, and that no frame has broken a rule; then frees the QPs.
    void close();
    /// In place of close(), after a failure.
    void abandon();

    Data random_bytes(std::size_t count);
    /// The first offset from `least` on that the design can take.
    std::uint32_t offset(std::uint32_t least) const { return round_up(least, offer.alignment); }
    /// Likewise, a length.
    std::uint32_t length(std::uint32_t least) const { return round_up(least, offer.has(feature::padding) ? 1 : 4); }
    /// Sizes on each side of the boundaries of padding and of one, two and three packets.
    static std::vector<std::uint32_t> boundaries(std::uint32_t mtu);

    /// Waits for a condition, for the patience and `longer` since the last byte has passed. Says whether it holds.
    bool await(const std::function<bool()>& condition, Duration longer = {});
    /// Until nothing has passed for the patience.
    void settle() {
        await([] { return false; });
    }
    /// The design's next packet to the pair; null if none comes.
    const Seen* next(Pair& pair, Duration longer = {});
    /// All the design's requests to the pair so far.
    std::vector<const Seen*> requests(const Pair& pair) const;
    void expect_memory(Pair& pair);
    /// The design's next completion, unless it has none. `longer` is as for await().
    std::optional<Completion> expect_completion(Pair& pair, std::uint64_t id, Status status = Status::success,
                                                Duration longer = {});
    void expect_no_completion(Pair& pair, std::string_view when);

    /// A packet from the peer to the pair's QP, without a payload.
    roce::Packet packet(const Pair& pair, roce::Operation operation, roce::Psn psn) const;
    static golden::Frame frame_of(const roce::Packet& packet);
    void send(const roce::Packet& packet) { peer.inject(frame_of(packet), true); }
    /// One that the design must drop.
    void send_void(golden::Frame frame) { peer.inject(std::move(frame), false); }

    const std::deque<Seen>& frames() const { return frames_; }
    /// The first rule that a frame of the design's has broken; or empty.
    const std::string& broken_rule() const { return broken_rule_; }
    std::uint64_t blamed_frame() const { return blamed_frame_; }

private:
    void see(std::uint64_t number, ConstBytes frame, bool from_design);
    void release(const Pair& pair);

    Wait wait_;
    Random random_;
    std::deque<Pair> pairs_;
    std::deque<Seen> frames_;
    std::string broken_rule_;
    std::uint64_t blamed_frame_ = UINT64_MAX;
};

struct Case {
    std::uint32_t number = 0;
    std::string_view title;
    std::uint32_t needs = 0; ///< features
    void (*run)(Trial&) = nullptr;
};

/// By number. A number is never given to another case.
std::span<const Case> write_responder_cases();
std::span<const Case> other_responder_cases();
std::span<const Case> requester_cases();

} // namespace rnicsim::conformance
