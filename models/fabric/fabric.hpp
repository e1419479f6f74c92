#pragma once

#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/net/link.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/net/switch.hpp>

#include <deque>

namespace rnicsim {

/// The links and switches between the hosts: one link, a star, or leaves joined by spines.
class Fabric : public Module {
public:
    struct Parameters {
        std::uint32_t hosts = 2;
        std::string topology = "auto";
        std::uint32_t hosts_per_leaf = 16;
        std::uint32_t spines = 4;
        BitRate uplink_rate = gigabits_per_second(400);

        void declare(ParameterList& list);
        bool is_direct(std::size_t ports) const { return topology == "direct" || (topology == "auto" && ports == 2); }
    };
    struct Attachment {
        net::Mac::Parameters port; ///< the host's, which the switch matches
        net::LinkParameters link;
    };

    /// Where a device stands: a spine by its number, a host by its own, another switch by that of its first host.
    struct Place {
        std::size_t number = 0;
        bool is_spine = false;
    };
    /// One direction of a cable.
    struct Hop {
        net::Lane* lane;
        Place from;
        Place to;
        Duration shortest_frame; ///< no frame keeps the sender busy for less
    };

    /// Takes an attachment for each host. Throws InputError.
    Fabric(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const Attachment> hosts,
           const net::Switch::Parameters& switches, const net::LinkParameters& uplinks);

    /// The host's `wire_out` binds to this lane's `in`.
    net::Lane& lane_from(std::size_t host) { return *host_lanes_.at(host).from; }
    /// This lane's `out` binds to the host's `wire_in`.
    net::Lane& lane_to(std::size_t host) { return *host_lanes_.at(host).to; }

    const std::vector<Hop>& hops() const { return hops_; }

    /// Throws InputError if the fault names no link.
    void inject(const Fault& fault);

private:
    struct HostLanes {
        net::Lane* from;
        net::Lane* to;
    };
    struct Cable {
        std::unique_ptr<net::Link> link;
        std::string a;
        std::string b;
    };

    void add_hops(net::Link& link, Place a, Place b, Duration shortest_from_a, Duration shortest_from_b);
    void build_direct(std::span<const Attachment> hosts);
    void build_star(std::span<const Attachment> hosts);
    void build_leaf_spine(const Parameters& parameters, std::span<const Attachment> hosts,
                          const net::LinkParameters& uplinks);
    /// The next hosts get the switch's first ports, and `uplinks` follow.
    net::Switch& add_edge_switch(const std::string& name, std::span<const Attachment> hosts,
                                 std::span<const net::Switch::PortSpec> uplinks);
    void require_device(const std::string& name) const;

    net::Switch::Parameters switch_parameters_;
    std::deque<net::Switch> switches_;
    std::vector<Cable> cables_;
    std::vector<Hop> hops_;
    std::vector<HostLanes> host_lanes_;
};

} // namespace rnicsim
