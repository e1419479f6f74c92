/// Which parameter relieves a resource, or shortens a stage.
#pragma once

#include <rnicsim/scenario/scenario.hpp>

namespace rnicsim {

struct Remedy {
    std::string change; ///< "raise", "lower", "turn on" or "turn off"
    std::string parameter;
};

class Remedies {
public:
    /// What the user of the command knows the software's own limits as.
    struct SoftwareNames {
        std::string send_depth = "the depth of the send queue";
        std::string receive_depth = "the depth of the receive queue";
        std::string outstanding_reads = "max_rd_atomic";
        std::string ack_timeout; ///< empty if it cannot be set
    };
    SoftwareNames software;

    explicit Remedies(const Scenario& scenario) : scenario_(scenario), values_(scenario.values()) {}

    /// `resource` is named like "host0.pcie.upstream". Empty if no parameter bears on it.
    Remedy for_resource(std::string_view resource, std::uint64_t message_bytes) const;
    /// Empty if no fixed delay explains much of the stage's time.
    Remedy for_stage(std::string_view stage, Duration time) const;

private:
    Remedy raise(std::size_t host, std::string_view path) const { return {"raise", path_at(host, path)}; }
    Remedy lower(std::size_t host, std::string_view path) const { return {"lower", path_at(host, path)}; }
    std::string path_at(std::size_t host, std::string_view path) const;
    Remedy for_switch_port(std::string_view resource) const;
    Remedy for_host_link(std::size_t host) const;
    Remedy for_pcie(std::size_t host) const;
    Remedy for_dma_engine(std::size_t host, std::string_view name) const;
    Remedy for_ordered_writes(std::size_t host, std::uint64_t message_bytes) const;
    /// Whether the hosts' caches have served more of the DMA than their memories.
    bool mostly_cached() const;
    /// The cost that adds up to most, going by the host's counters.
    Remedy for_processor(std::size_t host) const;
    Remedy for_transport(std::size_t host, std::string_view name, std::uint64_t message_bytes) const;
    /// The longest of these delays, on any host, that is no longer than `most`.
    std::pair<std::string, Duration> longest_of(const std::vector<std::string_view>& paths, Duration most) const;

    Scenario scenario_;
    std::vector<std::pair<std::string, std::string>> values_;
};

} // namespace rnicsim
