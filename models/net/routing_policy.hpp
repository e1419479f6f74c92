#pragma once

#include <rnicsim/net/ethernet_port.hpp>

#include <unordered_map>

namespace rnicsim::net {

/// Chooses among a switch's ports that lie on equally short ways. A policy NAME is the file routing/NAME.cpp, which
/// defines `std::unique_ptr<RoutingPolicy> make_NAME(const RoutingPolicy::Setup&)`. Each switch has an object.
class RoutingPolicy {
public:
    struct Setup {
        std::uint64_t seed; ///< differs from switch to switch, so that no tier repeats the choices of another
        Duration flowlet_gap;
    };
    struct Choice {
        ConstBytes frame;
        /// A hash of the seed, the MAC addresses, the UDP source port and the flow label.
        std::uint64_t flow;
        Time now;
        std::span<const std::uint16_t> candidates;  ///< two or more port numbers
        std::span<const EthernetPort* const> ports; ///< all of the switch's, by number
    };

    virtual ~RoutingPolicy() = default;
    /// Returns an index into `candidates`.
    virtual std::size_t choose(const Choice& choice) = 0;
};

/// What a policy remembers of each flow. It starts afresh when it is full.
template <typename State>
class FlowTable {
public:
    State& operator[](std::uint64_t flow) {
        if (states_.size() == capacity && !states_.contains(flow)) states_.clear();
        return states_[flow];
    }

private:
    static constexpr std::size_t capacity = 32768;
    std::unordered_map<std::uint64_t, State> states_;
};

std::vector<std::string_view> routing_policy_names();
/// Throws InputError for an unknown name.
std::unique_ptr<RoutingPolicy> make_routing_policy(std::string_view name, const RoutingPolicy::Setup& setup);

} // namespace rnicsim::net
