#pragma once

#include <rnicsim/support/time.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rnicsim {

/// The graph of hosts, switches and cables. A host has one cable; a switch's ports are its cables, in their order.
class Topology {
public:
    /// The hosts count from 0, and the switches follow.
    using Device = std::uint32_t;

    /// What a file says of a cable. The scenario's parameters give the rest.
    struct Properties {
        std::optional<BitRate> rate;
        std::optional<Duration> delay;
        std::optional<double> loss;
    };
    struct Cable {
        Device a; ///< the host, if it has one
        Device b;
        Properties properties{};
    };
    struct Port {
        std::uint32_t cable;
        Device peer;
    };

    static constexpr std::uint32_t most_hosts = 16384;

    /// The first cables are the hosts', in their order; two hosts without a switch share one.
    Topology(std::uint32_t hosts, std::vector<std::string> switches, std::vector<Cable> cables);

    static Topology direct();
    static Topology star(std::uint32_t hosts);
    /// With several rails, neighbouring hosts are the adapters of one server, and each is on another leaf.
    static Topology leaf_spine(std::uint32_t hosts, std::uint32_t hosts_per_leaf, std::uint32_t spines,
                               std::uint32_t rails = 1);
    /// Three tiers, after Al-Fares et al., SIGCOMM 2008. Pods without a host are left out.
    static Topology fat_tree(std::uint32_t hosts, std::uint32_t radix, double oversubscription, BitRate rate);
    /// The same switches with only the first hosts.
    Topology first_hosts(std::uint32_t count) const;

    std::uint32_t hosts() const { return hosts_; }
    std::uint32_t devices() const { return static_cast<std::uint32_t>(ports_.size()); }
    bool is_host(Device device) const { return device < hosts_; }
    bool has_hosts(Device a_switch) const { return !ports_[a_switch].empty() && is_host(ports_[a_switch][0].peer); }
    std::string name_of(Device device) const;
    std::optional<Device> find(std::string_view name) const;
    bool has_switch(const std::string& name) const { return std::ranges::count(switches_, name) != 0; }

    const std::vector<Cable>& cables() const { return cables_; }
    std::span<const Port> ports_of(Device device) const { return ports_[device]; }
    /// Of the cable's end at `device`.
    const std::uint16_t& port_number(std::uint32_t cable, Device device) const {
        return port_numbers_[cable][device == cables_[cable].a ? 0 : 1];
    }
    const Port& uplink_of(Device host) const { return ports_[host][0]; }

    static constexpr std::uint32_t unreachable = UINT32_MAX;
    /// For each device, how many cables lie between it and the nearest of `origins`. `dead` cables do not count.
    std::vector<std::uint32_t> distances_from(std::vector<Device> origins, const std::vector<bool>& dead = {}) const;
    /// Each device's distance from the nearest host.
    std::vector<std::uint32_t> tiers() const;

private:
    std::uint32_t hosts_;
    std::vector<std::string> switches_;
    std::vector<Cable> cables_;
    std::vector<std::vector<Port>> ports_;
    std::vector<std::array<std::uint16_t, 2>> port_numbers_;
};

} // namespace rnicsim
