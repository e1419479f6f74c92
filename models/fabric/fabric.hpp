#pragma once

#include <rnicsim/fabric/fabric_parameters.hpp>
#include <rnicsim/fabric/pfc_watch.hpp>
#include <rnicsim/fabric/shortest_paths.hpp>
#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/net/link.hpp>
#include <rnicsim/net/mac.hpp>

#include <cmath>

namespace rnicsim {

/// The links and switches of a topology, and their routes.
class Fabric : public Module {
public:
    using Parameters = FabricParameters;
    struct Attachment {
        net::Mac::Parameters port; ///< the host's, which the switch matches
        net::LinkParameters link;
    };
    /// One direction of a cable.
    struct Hop {
        net::Lane* lane;
        Topology::Device from;
        Topology::Device to;
        BitRate rate;
        net::Framing framing;
    };

    /// Takes an attachment for each host. Throws InputError.
    Fabric(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const Attachment> hosts,
           const net::Switch::Parameters& switches, const net::LinkParameters& uplinks);
    ~Fabric() override;

    /// The host's `wire_out` binds to this lane's `in`.
    net::Lane& lane_from(std::size_t host) { return *hops_[first_hop_of(host)].lane; }
    /// This lane's `out` binds to the host's `wire_in`.
    net::Lane& lane_to(std::size_t host) { return *hops_[first_hop_of(host) ^ 1].lane; }

    const Topology& topology() const { return topology_; }
    /// Two for each cable: from its end `a`, and back.
    const std::vector<Hop>& hops() const { return hops_; }
    std::size_t hop_of(std::uint32_t cable, Topology::Device sender) const {
        return 2 * cable + (topology_.cables()[cable].a == sender ? 0 : 1);
    }
    net::Switch& switch_at(Topology::Device device) { return switches_.at(device - topology_.hosts()); }
    /// The port that sends on a hop; null if it is a host's.
    net::EthernetPort* switch_port_of(std::size_t hop);
    struct Way {
        std::vector<const Hop*> hops;
        double rate = HUGE_VAL; ///< of its slowest link
        Duration delay{};       ///< of a full packet, on its links
    };
    /// Of the routes between two hosts while no link is down, those that no other beats in both rate and delay.
    std::vector<Way> best_ways(std::size_t source, std::size_t destination) const;
    PfcWatch& pfc_watch() { return *pfc_watch_; }

    /// Throws InputError if the fault names no link.
    void inject(const Fault& fault);

private:
    class SwitchRoutes;

    std::size_t first_hop_of(std::size_t host) const {
        const auto device = static_cast<Topology::Device>(host);
        return hop_of(topology_.uplink_of(device).cable, device);
    }
    void add_link(std::uint32_t cable, const net::LinkParameters& from_a, const net::LinkParameters& from_b);
    void reroute();

    const Topology topology_;
    const bool routes_are_alike_;
    const Duration reroute_after_;
    const ShortestPaths intact_;
    ShortestPaths current_;
    std::vector<std::unique_ptr<SwitchRoutes>> routes_;
    std::deque<net::Switch> switches_;
    std::vector<std::unique_ptr<net::Link>> links_; ///< by cable
    std::vector<Hop> hops_;
    std::unique_ptr<PfcWatch> pfc_watch_;
    std::set<Time> route_changes_;
    Timer next_reroute_{[this] { reroute(); }};
};

} // namespace rnicsim
