#pragma once

#include <rnicsim/net/ethernet_port.hpp>
#include <rnicsim/net/switch_buffer.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/trace_point.hpp>

#include <unordered_map>

namespace rnicsim::net {

class RoutingPolicy;

/// A switch's forwarding table.
class Routes {
public:
    using Ports = std::span<const std::uint16_t>;

    virtual ~Routes() = default;
    /// The ports on the shortest ways to a MAC address; none if it is cut off. Has no value for an unknown address.
    virtual std::optional<Ports> ports_to(const std::uint8_t* address) const = 0;
    /// Whether a port carries multicast and frames for unknown addresses. Such ports must form no loop.
    virtual bool floods(std::size_t port) const = 0;
};

/// A store-and-forward, output-queued Ethernet switch with a queue per priority, ECN marking and priority flow
/// control. Frames that arrive at one instant are taken in the order of their port numbers.
class Switch : public Module {
public:
    struct Parameters {
        Duration latency = 300ns;
        std::string routing = "ecmp";
        Duration flowlet_gap = 100us;
        std::uint64_t queue_limit = 2 * MiB;
        bool pfc = true;
        std::uint64_t pause_above = 256 * KiB;
        std::optional<std::uint64_t> headroom;
        std::uint64_t shared_buffer = 0;
        double alpha = 0.125;
        bool ecn = true;
        std::uint64_t ecn_min = 100 * KiB;
        std::uint64_t ecn_max = 400 * KiB;
        double ecn_probability = 0.2;

        void declare(ParameterList& list);
        /// Throws InputError for values that contradict each other.
        void validate() const;
    };
    struct PortSpec {
        BitRate rate;
        Framing framing = Framing::ethernet;
        Duration pause_delay{}; ///< the link's round trip, and the peer's response to a pause
        bool faces_switch = false;
    };
    /// An input that has long paused another switch, and has frames in a paused queue to a third.
    struct Blockage {
        std::uint16_t input;
        std::uint16_t output;
        std::uint8_t priority;
    };

    /// It starts to pause another switch.
    TracePoint<> pauses_switch;

    /// `routes` outlives it. Addresses that they do not know are learnt.
    Switch(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const PortSpec> ports,
           const Routes& routes);
    ~Switch() override;

    Duration latency() const { return parameters_.latency; }
    /// For its sockets, `wire_out` and `wire_in`.
    EthernetPort& port(std::size_t number);
    /// To be called when the ports that flood have changed.
    void forget_addresses();

    bool is_pausing_a_switch() const;
    /// Of the inputs whose every frame is blocked, so that they resume only if one of those outputs does.
    std::vector<Blockage> blockages() const;

    std::vector<Statistic> statistics() const override;

private:
    class SwitchPort;

    void forward(SwitchPort& ingress, Buffer frame);
    void forward_unrouted(SwitchPort& ingress, Buffer frame);
    void learn(const SwitchPort& ingress, ConstBytes frame);
    std::size_t choose_port(Routes::Ports candidates, ConstBytes frame);

    const Parameters parameters_;
    const Routes& routes_;
    const std::uint64_t hash_seed_;
    const std::unique_ptr<RoutingPolicy> policy_;
    SwitchBuffer buffer_;
    std::vector<std::unique_ptr<SwitchPort>> ports_;
    std::vector<const EthernetPort*> policy_ports_;
    std::unordered_map<std::uint64_t, std::uint16_t> learnt_;
    Counter flooded_{*this, "flooded"};
    Counter unroutable_{*this, "no_route_drops"};
};

} // namespace rnicsim::net
