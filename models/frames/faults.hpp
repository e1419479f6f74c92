#pragma once

#include <rnicsim/frames/kinds.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/support/time.hpp>

#include <optional>
#include <vector>

namespace rnicsim::net {

enum class FaultAction : std::uint8_t {
    drop,
    duplicate,
    reorder, ///< late, and later frames overtake it
    corrupt, ///< one bit flipped
    delay,   ///< late, and later frames wait behind it
};
inline constexpr auto fault_action_names =
    std::to_array<std::string_view>({"drop", "duplicate", "reorder", "corrupt", "delay"});

/// Something to do to the frames that match. No rule matches a flow control frame.
struct FaultRule {
    FaultAction action = FaultAction::drop;
    Duration lateness = 2us; ///< for reorder and delay

    std::optional<unsigned> kind;    ///< an index into frame_kind_names
    std::optional<std::uint32_t> qp; ///< the destination's
    std::optional<std::uint32_t> psn;
    Time from{};
    Time until = never;

    std::uint64_t nth = 1;            ///< spares the matches before this one
    std::uint64_t count = UINT64_MAX; ///< the most frames to hit
    double probability = 1;

    std::optional<std::size_t> id; ///< by which to ask whether it has hit
};

/// Decides the fate of each frame on one direction of a link.
class FaultInjector {
public:
    FaultInjector(std::uint64_t seed, std::string_view stream) : random_(seed, stream) {}

    void add(const FaultRule& rule) { rules_.push_back({rule}); }
    void clear() { rules_.clear(); }
    bool idle() const { return rules_.empty(); }
    bool has_hit(std::size_t id) const;

    /// The first rule that hits the frame, or null. Each rule counts its matches whatever the others do.
    const FaultRule* judge(ConstBytes frame, Time at);
    void flip_a_bit(Bytes frame);

private:
    struct ActiveRule {
        FaultRule rule;
        std::uint64_t matches = 0;
        std::uint64_t hits = 0;
    };

    std::vector<ActiveRule> rules_;
    Random random_;
};

} // namespace rnicsim::net
