#pragma once

#include <rnicsim/scenario/traffic_parameters.hpp>
#include <rnicsim/support/table.hpp>

#include <array>
#include <optional>
#include <span>

namespace rnicsim {

enum class FlowOperation : std::uint8_t { write, send, read };
inline constexpr auto flow_operation_names = std::to_array<std::string_view>({"write", "send", "read"});

inline constexpr std::size_t most_flows = 4'000'000;

/// Bytes to move from one host's memory to another's.
struct Flow {
    std::uint32_t source = 0;
    std::uint32_t destination = 0;
    std::uint64_t bytes = 0;
    Duration start{}; ///< from the start of the traffic
    FlowOperation operation = FlowOperation::write;
    std::uint8_t priority = 0;
    std::uint32_t connection = 0;       ///< flows with one number follow each other on one pair of QPs
    std::optional<std::uint32_t> after; ///< the flow that must have arrived at this one's source first

    bool operator==(const Flow&) const = default;
};

/// The flows of a pattern or a file, with connections numbered from 0. Throws InputError.
std::vector<Flow> make_flows(const TrafficParameters& traffic, std::uint32_t hosts, std::uint64_t seed);

/// Reads a CSV list. `defaults` fills the columns that it lacks. Throws InputError.
std::vector<Flow> read_flow_file(const std::string& path, const Flow& defaults, std::uint32_t hosts);

/// What became of a flow. Times are from the start of the traffic.
struct FlowResult {
    Duration start{};
    std::optional<Duration> completed; ///< its requester has polled the last completion
    std::optional<Duration> arrived;   ///< its destination has seen the last byte
    double concurrent_bytes = 0;       ///< how far it had come when the first of all flows arrived

    /// An ACK leaves before the data is in memory, so either may be the later.
    std::optional<Duration> end() const {
        return completed && arrived ? std::optional(std::max(*completed, *arrived)) : std::nullopt;
    }
};

bool start_together(std::span<const Flow> flows);

/// One row: totals, completion-time percentiles and fairness. If a flow has not ended, only the counts have values.
Table summarise_flows(std::span<const Flow> flows, std::span<const FlowResult> results);
/// A row for each flow.
Table list_flows(std::span<const Flow> flows, std::span<const FlowResult> results);

} // namespace rnicsim
