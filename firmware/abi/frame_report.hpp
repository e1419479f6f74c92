/// What the adapter has found out about a received Ethernet frame.
#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim {

enum class FrameNetwork : std::uint8_t { other, ipv4, ipv6 };
enum class FrameTransport : std::uint8_t { other, tcp, udp, ipsec };

struct FrameHash {
    std::uint32_t value = 0;
    FrameNetwork addresses = FrameNetwork::other; ///< whose went into it, if any; like the next
    FrameTransport ports = FrameTransport::other;
};

struct FrameReport {
    FrameHash hash;
    std::uint32_t tag = 0; ///< given by the rule that took it
    std::uint16_t sum = 0; ///< the ones' complement sum of all that is delivered after the first 14 bytes
    FrameNetwork network = FrameNetwork::other;
    FrameTransport transport = FrameTransport::other;
    bool network_ok = false; ///< its header is whole, and its checksum right; like the next
    bool transport_ok = false;
    bool acknowledges = false; ///< TCP, like the next
    bool has_data = false;
};

// A Completion's layout is fixed, so the report travels in the fields that only RoCE has a use for.

/// Among Completion::flags. The native interface never shows it.
inline constexpr std::uint8_t has_frame_report = 1U << 5;

constexpr void attach(Completion& completion, const FrameReport& report) {
    completion.flags |= has_frame_report;
    completion.immediate = report.hash.value;
    completion.source_qp = QpNumber{report.tag};
    completion.pkey_index = report.sum;
    completion.source_mac = {raw(report.hash.addresses), raw(report.hash.ports), raw(report.network),
                             raw(report.transport),
                             static_cast<std::uint8_t>((report.network_ok ? 1 : 0) | (report.transport_ok ? 2 : 0) |
                                                       (report.acknowledges ? 4 : 0) | (report.has_data ? 8 : 0))};
}

/// Only for a completion with has_frame_report.
constexpr FrameReport frame_report_of(const Completion& completion) {
    const MacAddress& kept = completion.source_mac;
    return {.hash = {completion.immediate, FrameNetwork{kept[0]}, FrameTransport{kept[1]}},
            .tag = raw(completion.source_qp),
            .sum = completion.pkey_index,
            .network = FrameNetwork{kept[2]},
            .transport = FrameTransport{kept[3]},
            .network_ok = (kept[4] & 1) != 0,
            .transport_ok = (kept[4] & 2) != 0,
            .acknowledges = (kept[4] & 4) != 0,
            .has_data = (kept[4] & 8) != 0};
}

} // namespace rnicsim
