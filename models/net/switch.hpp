#pragma once

#include <rnicsim/net/ethernet_port.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/parameters.hpp>

#include <unordered_map>

namespace rnicsim::net {

/// A store-and-forward, output-queued Ethernet switch with a queue per priority, ECN marking and priority flow
/// control. Frames that arrive at one instant are taken in the order of their port numbers.
class Switch : public Module {
public:
    struct Parameters {
        Duration latency = 300ns;
        std::uint64_t queue_limit = 2 * MiB;
        bool pfc = true;
        std::uint64_t pause_above = 256 * KiB;
        std::optional<std::uint64_t> headroom;
        bool ecn = true;
        std::uint64_t ecn_min = 100 * KiB;
        std::uint64_t ecn_max = 400 * KiB;
        double ecn_probability = 0.2;

        void declare(ParameterList& list);
    };
    struct PortSpec {
        BitRate rate;
        Framing framing = Framing::ethernet;
        bool floods = true;     ///< carries multicast and frames for unknown addresses; such ports must form no loop
        Duration pause_delay{}; ///< the link's round trip, and the peer's response to a pause
    };

    Switch(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const PortSpec> ports);
    ~Switch() override;

    /// For its sockets, `wire_out` and `wire_in`.
    EthernetPort& port(std::size_t number);

    /// Sends frames for `address` out of one of `count` ports from `first` on, chosen by a hash of their flow.
    /// Addresses without a route are learnt.
    void add_route(const MacAddress& address, std::size_t first, std::size_t count = 1);

private:
    class SwitchPort;
    struct Route {
        std::uint16_t first;
        std::uint16_t count;
        bool learnt;
    };

    void forward(SwitchPort& ingress, Buffer frame);
    void learn(const SwitchPort& ingress, ConstBytes frame);
    void flood(const SwitchPort& ingress, const Buffer& frame);
    std::size_t choose_port(const Route& route, ConstBytes frame) const;

    const Parameters parameters_;
    const std::uint64_t hash_seed_;
    std::vector<std::unique_ptr<SwitchPort>> ports_;
    std::unordered_map<std::uint64_t, Route> routes_;
    Counter flooded_{*this, "flooded"};
};

} // namespace rnicsim::net
