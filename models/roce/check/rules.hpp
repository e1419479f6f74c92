#pragma once

#include <rnicsim/check/report.hpp>

namespace rnicsim::check::rules {

inline constexpr Rule damaged_frame{"damaged-frame", Severity::warning,
                                    "The ICRC or IP header is wrong, as after a bit error; the frame is left out"};
inline constexpr Rule capture_cut{"capture-cut", Severity::warning, "The file ends in the middle of a frame"};
inline constexpr Rule icrc{"icrc", Severity::error,
                           "A frame with a wrong ICRC was acknowledged, or a sender never gets it right"};
inline constexpr Rule frame_length{"frame-length", Severity::error,
                                   "The UDP length, headers, pad count and frame do not add up"};
inline constexpr Rule transport_version{"transport-version", Severity::error,
                                        "The transport header's version is not 0"};
inline constexpr Rule opcode_reserved{"opcode-reserved", Severity::error, "The opcode is reserved"};
inline constexpr Rule payload_unexpected{"payload-unexpected", Severity::error, "The opcode carries no payload"};
inline constexpr Rule payload_size{
    "payload-size", Severity::error,
    "A first or middle packet is not one MTU long, a last one is empty, or any exceeds 4096"};
inline constexpr Rule solicited_bit{"solicited-bit", Severity::error,
                                    "The solicited bit is set on a packet that completes no receive"};
inline constexpr Rule pkey_invalid{"pkey-invalid", Severity::error, "The P_Key names partition 0"};
inline constexpr Rule qp_reserved{"qp-reserved", Severity::error,
                                  "The packet goes to QP 0, or to QP 1 and is no datagram"};
inline constexpr Rule gsi_datagram{"gsi-datagram", Severity::error,
                                   "A datagram to QP 1 lacks the GSI's Q_Key or is not 256 bytes long"};
inline constexpr Rule multicast{"multicast", Severity::error,
                                "Multicast needs a datagram, a group address and QP 0xffffff together"};
inline constexpr Rule atomic_alignment{"atomic-alignment", Severity::error,
                                       "An atomic's address is not a multiple of 8"};
inline constexpr Rule message_length{"message-length", Severity::error, "A READ or WRITE is longer than 2^31 bytes"};
inline constexpr Rule syndrome{"syndrome", Severity::error,
                               "The syndrome is reserved, or is a NAK in a response with data"};
inline constexpr Rule opcode_sequence{"opcode-sequence", Severity::error,
                                      "A message begins inside another, or continues without having begun"};
inline constexpr Rule path_mtu{"path-mtu", Severity::error,
                               "A packet disagrees with the MTU that the connection showed before"};
inline constexpr Rule write_length{"write-length", Severity::error,
                                   "A WRITE's packets do not add up to the length that it announced"};
inline constexpr Rule psn_reused{"psn-reused", Severity::error,
                                 "A PSN is used for two different requests, or lies within a READ's"};
inline constexpr Rule payload_changed{"payload-changed", Severity::warning, "A packet is sent again with other data"};
inline constexpr Rule read_retry{"read-retry", Severity::error,
                                 "A repeated READ asks for other bytes than its PSN stands for"};
inline constexpr Rule ack_unsent{"ack-unsent", Severity::error, "A response names a PSN that has not been sent"};
inline constexpr Rule ack_over_gap{"ack-over-gap", Severity::error,
                                   "A response acknowledges past a PSN that is missing"};
inline constexpr Rule ack_after_fatal_nak{"ack-after-fatal-nak", Severity::error,
                                          "An ACK covers a PSN that was refused for good"};
inline constexpr Rule msn_order{"msn-order", Severity::error, "The message sequence number falls while the PSN rises"};
inline constexpr Rule response_kind{"response-kind", Severity::error,
                                    "A READ or atomic response answers another kind of request"};
inline constexpr Rule read_response{"read-response", Severity::error,
                                    "A READ response has the wrong opcode or length for its place"};
inline constexpr Rule atomic_repeated{"atomic-repeated", Severity::error,
                                      "Two responses to one atomic differ, so it ran twice"};
inline constexpr Rule rnr_wait{"rnr-wait", Severity::warning, "A request is repeated before its RNR NAK's time is up"};
inline constexpr Rule reserved_bits{"reserved-bits", Severity::error, "A reserved bit of a transport header is set"};
inline constexpr Rule reserved_variant{"reserved-variant", Severity::warning,
                                       "A reserved bit is set in the byte of the BTH that the ICRC leaves out"};
inline constexpr Rule pkey_mismatch{"pkey-mismatch", Severity::error,
                                    "A response has a P_Key that does not match its requests'"};
inline constexpr Rule msn_count{"msn-count", Severity::error,
                                "The message sequence number does not grow by one for each message"};
inline constexpr Rule nak_repeated{"nak-repeated", Severity::warning,
                                   "A NAK comes again, though the packet that it names has not"};
inline constexpr Rule nak_stale{"nak-stale", Severity::warning,
                                "A sequence NAK names a PSN that has been acknowledged"};
inline constexpr Rule nak_ignored{"nak-ignored", Severity::warning,
                                  "New requests go on after a NAK, and the requester never goes back"};
inline constexpr Rule placement{"placement", Severity::error,
                                "A packet's address, offset or receive number does not follow from those before it"};
inline constexpr Rule sack_unsent{"sack-unsent", Severity::error, "An ACK's bitmap names a PSN that has not been sent"};
inline constexpr Rule response_unmatched{
    "response-unmatched", Severity::warning,
    "A response goes to another QP than those before it or, with --from-start, fits no requests"};

inline constexpr std::array all{
    &damaged_frame,   &capture_cut,        &icrc,          &frame_length,     &transport_version,
    &opcode_reserved, &payload_unexpected, &payload_size,  &solicited_bit,    &pkey_invalid,
    &qp_reserved,     &gsi_datagram,       &multicast,     &atomic_alignment, &message_length,
    &syndrome,        &opcode_sequence,    &path_mtu,      &write_length,     &psn_reused,
    &payload_changed, &read_retry,         &ack_unsent,    &ack_over_gap,     &ack_after_fatal_nak,
    &msn_order,       &response_kind,      &read_response, &atomic_repeated,  &rnr_wait,
    &reserved_bits,   &reserved_variant,   &pkey_mismatch, &msn_count,        &nak_repeated,
    &nak_stale,       &nak_ignored,        &placement,     &sack_unsent,      &response_unmatched};

} // namespace rnicsim::check::rules
