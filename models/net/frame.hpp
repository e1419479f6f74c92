/// What travels on a wire. A frame is a TLM write to address 0 whose data is the Ethernet frame without its FCS, and
/// whose time is that of its last bit. The sender has charged its serialisation.
#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/frames/kinds.hpp>
#include <rnicsim/tlm/sockets.hpp>

#include <optional>

namespace rnicsim::net {

inline constexpr unsigned priorities = 8;

enum class Framing : std::uint8_t {
    ethernet,
    infiniband, ///< for timing only: the frames themselves stay Ethernet frames
};

/// How many bytes' time a frame keeps the wire busy.
std::size_t wire_bytes(ConstBytes frame, Framing framing);

/// Pads a train of `packets` with `payload` bytes in all, so that it holds the wire as long as they would. Its buffer
/// has the room.
Bytes stretch_train(Bytes frame, std::size_t payload, unsigned packets, Framing framing);
/// Whether the simulation has trains, the only frames that may be longer than `longest_frame`.
[[gnu::cold]] bool trains_run();

/// The VLAN tag's priority, or else the upper three bits of the DSCP.
unsigned priority_of(ConstBytes frame);

/// The content of a priority flow control frame (IEEE 802.1Qbb).
struct Pause {
    static constexpr std::uint16_t longest = 0xffff;
    static constexpr unsigned bytes_per_quantum = 64;

    std::uint8_t enabled = 0;                       ///< a bit for each priority that is meant
    std::array<std::uint16_t, priorities> quanta{}; ///< 0 resumes
};

/// No port that chooses its own headroom has less.
inline constexpr std::uint64_t least_headroom = 256 * KiB;

/// What may still arrive after a port has decided to pause its peer, if the pause takes `delay` to stop the flow.
inline std::uint64_t bytes_in_flight(BitRate rate, Duration delay) {
    // One frame crosses the threshold, one is ahead of the pause, and one has just begun at the peer.
    return static_cast<std::uint64_t>(to_seconds(delay) * rate.bits_per_second / 8) + 3 * longest_frame;
}

/// An IEEE 802.3x PAUSE frame counts as one for all priorities.
std::optional<Pause> parse_pause(ConstBytes frame);
Buffer build_pause(const Pause& pause, const MacAddress& source);

/// One line for the log.
[[gnu::cold]] std::string describe_frame(ConstBytes frame);

/// The caller releases the transaction after its response.
inline Transaction& make_frame(Buffer frame) {
    const Bytes data = frame.bytes();
    return Transaction::make(tlm::TLM_WRITE_COMMAND, 0, data, std::move(frame));
}

/// A link tells its ends that it has gone down or come up by an ignore command to address 0 or 1.
inline Transaction& make_link_signal(bool up) { return Transaction::make(tlm::TLM_IGNORE_COMMAND, up ? 1 : 0, {}); }
inline bool is_link_signal(const Payload& payload) { return payload.get_command() == tlm::TLM_IGNORE_COMMAND; }

/// Whether a payload is anything but a frame. Sets the response either way.
inline bool refuse_unless_frame(Payload& payload) {
    if (refuse_special_access(payload)) return true;
    if (!payload.is_write()) [[unlikely]] {
        payload.set_response_status(tlm::TLM_COMMAND_ERROR_RESPONSE);
    } else if (payload.get_address() != 0) [[unlikely]] {
        payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    } else if (payload.get_data_length() < shortest_frame ||
               (payload.get_data_length() > longest_frame && !trains_run())) [[unlikely]] {
        payload.set_response_status(tlm::TLM_BURST_ERROR_RESPONSE);
    } else {
        payload.set_response_status(tlm::TLM_OK_RESPONSE);
        return false;
    }
    return true;
}

} // namespace rnicsim::net
