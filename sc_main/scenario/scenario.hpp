#pragma once

#include <rnicsim/fabric/fabric.hpp>
#include <rnicsim/scenario/external_links.hpp>
#include <rnicsim/scenario/node_parameters.hpp>
#include <rnicsim/scenario/preset_record.hpp>
#include <rnicsim/scenario/scrutiny.hpp>
#include <rnicsim/scenario/traffic_parameters.hpp>

#include <map>

namespace rnicsim {

/// All that describes a run. Each value has a parameter path, so files, presets, options and sweeps set it alike.
/// Every operation throws InputError for what it cannot accept.
class Scenario {
public:
    struct Simulation {
        std::string timing = "at";
        std::uint64_t seed = 1;
        Duration quantum = default_quantum;
        bool quantum_chosen = false; ///< else tlm_global_quantum counts, if it is set
        Duration time_limit = 100s;
        bool payload = true;

        void declare(ParameterList& list);
        /// Leaves the rest of `settings` as it is.
        void apply(SimulationSettings& settings) const;
    };
    /// What one host may have of its own.
    struct Host {
        NodeParameters node;
        net::LinkParameters link;

        void declare(ParameterList& list);
    };

    Simulation simulation;
    Fabric::Parameters fabric;
    net::Switch::Parameters switches;
    TrafficParameters traffic;
    Host every_host;
    std::vector<Fault> faults;
    ExternalLinks external;
    PresetRecord record; ///< of the last preset that has one
    /// Set by a command that shows no message's bytes and whose programs read none.
    bool bytes_unread = false;
    Scrutiny scrutiny = Scrutiny::transactions;
    bool pattern_chosen = false; ///< else traffic.pattern has only its default
    bool hosts_chosen = false;   ///< else fabric.hosts follows the topology, or a workload's file

    void declare(ParameterList& list);

    /// With "hostN." in front, the path is that host's alone, whatever is set for all hosts before or after.
    void set(const std::string& path, const std::string& value, const std::string& place = {});
    /// Takes the topology from a file that has been read, as setting fabric.file does.
    void use_topology(const std::string& name, TopologyFile content);
    /// The parameter whose value leaves this one of the fabric without effect; empty if none does.
    std::string_view overruler_of(std::string_view path) const;
    /// Whether a parameter's value is the path of a file to read.
    static bool names_file(std::string_view path);
    void add_fault(const std::string& text, const std::string& place);
    void apply_preset(const std::string& name);
    /// Applies the presets that the file names, unless told not to, and then the file.
    void load(const std::string& file, bool with_its_presets = true);

    /// Every parameter's path and value, then those that single hosts have of their own.
    std::vector<std::pair<std::string, std::string>> values() const;
    /// Its own settings win over what a topology file says of its link, and that over the settings for all hosts.
    Host host(std::size_t index) const;
    /// With what follows from its link: the two ends of a direct one run at the lower of their rates.
    Host cabled_host(std::size_t index) const;
    /// Whether the host has a value of its own for a parameter.
    bool overrides(std::size_t host, std::string_view path) const;
    /// Whether any host's adapter has one.
    bool has_netdev() const;
    /// The fabric's ports: the hosts', and those that lead to the real world or to foreign modules.
    std::size_t ports() const {
        return fabric.hosts + external.open_ports + (external.peer.empty() ? 0 : 1) + external.foreign_ports;
    }
    /// The path MTU between two hosts: traffic.mtu, which their ports must allow, or else the most that they do.
    std::uint16_t traffic_mtu(std::size_t a, std::size_t b) const;
    std::uint64_t port_mtu(std::size_t index) const;
    /// Checks what no single value shows.
    void validate() const;

    /// Whether a frame can be corrupted, or be seen by anything but the model's own adapters.
    bool needs_icrc() const;
    /// True in spite of simulation.payload if anything depends on the bytes.
    bool moves_payload() const { return simulation.payload || needs_icrc(); }
    /// Whether hosts and switches may run ahead of each other.
    bool allows_turns() const;
    /// For SimulationSettings::train_bytes.
    std::uint32_t train_bytes() const;

private:
    bool is_closed() const { return bytes_unread && !external.verbs_backend && ports() == fabric.hosts; }
    void apply(const Setting& setting, const std::string& file);
    void follow_topology();

    bool uplink_rate_chosen_ = false;
    bool ratio_sets_uplinks_ = false;
    bool hosts_follow_topology_ = false;
    std::map<std::uint64_t, std::vector<Setting>> own_settings_;
};

} // namespace rnicsim
