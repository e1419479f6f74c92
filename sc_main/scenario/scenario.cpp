#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/scenario/topology_file.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

#include <charconv>
#include <filesystem>

namespace rnicsim {
namespace {

/// Takes "hostN." off the front of a path.
std::optional<std::uint64_t> take_host_prefix(std::string_view& path) {
    constexpr std::string_view word = "host";
    if (!path.starts_with(word)) return std::nullopt;
    std::uint64_t index = 0;
    const auto [end, error] = std::from_chars(path.begin() + word.size(), path.end(), index);
    if (error != std::errc{} || end == path.end() || *end != '.') return std::nullopt;
    path = {end + 1, path.end()};
    return index;
}

std::string beside(const std::string& file, const std::string& relative_path) {
    return std::filesystem::path(file).parent_path() / relative_path;
}

} // namespace

void Scenario::Simulation::declare(ParameterList& list) {
    list.add_choice("timing", timing, {"lt", "at"}, "Loosely timed (lt) or approximately timed (at)");
    list.add_hex("seed", seed, {0, UINT64_MAX}, "Seed of every random stream");
    list.add(
        "quantum", quantum, {0ns, 1ms},
        "How far lt processes may run ahead of the kernel; unless set here, tlm_global_quantum is used if it is set");
    list.add("time_limit", time_limit, {1ns, 1'000'000s}, "Simulated time after which an unfinished run fails");
    list.add("payload", payload,
             "Copy and check the messages' data; without that, a run gives the same simulated times faster");
}

void Scenario::Simulation::apply(SimulationSettings& settings) const {
    settings.timing = timing == "lt" ? Timing::lt : Timing::at;
    settings.quantum = quantum_chosen || quantum != default_quantum ? std::optional(quantum) : std::nullopt;
    settings.seed = seed;
}

void Scenario::Host::declare(ParameterList& list) {
    node.declare(list);
    list.group("link", link);
}

void Scenario::declare(ParameterList& list) {
    list.group("simulation", simulation);
    every_host.declare(list);
    list.group("fabric", fabric);
    list.group("switch", switches);
    list.group("traffic", traffic);
}

void Scenario::set(const std::string& path, const std::string& value, const std::string& place) {
    std::string_view rest = path;
    if (const auto index = take_host_prefix(rest)) {
        Host trial = every_host;
        in_context(fmt::format("host{}", *index), [&] { ParameterTable::set_one(trial, rest, value); });
        own_settings_[*index].push_back({std::string(rest), value, place.empty() ? path : place});
        return;
    }
    ParameterTable::set_one(*this, path, value);
    if (path == "traffic.flows") traffic.pattern = "flows";
    simulation.quantum_chosen = simulation.quantum_chosen || path == "simulation.quantum";
    pattern_chosen = pattern_chosen || path == "traffic.pattern";
    hosts_chosen = hosts_chosen || path == "fabric.hosts";
    // These two say the same of leaves, so the later wins.
    if (path == "fabric.uplink_rate") uplink_rate_chosen_ = true;
    if (path == "fabric.uplink_rate" || path == "fabric.oversubscription")
        ratio_sets_uplinks_ = path == "fabric.oversubscription";
    if (path == "fabric.file" && !value.empty()) use_topology(value, read_topology_file(value));
    if (path == "fabric.file" && value.empty()) fabric.loaded.reset();
    if (path.starts_with("fabric.") || path == "adapter.mac.rate") follow_topology();
}

void Scenario::use_topology(const std::string& name, TopologyFile content) {
    fabric.file = name;
    fabric.topology = "file";
    fabric.loaded = std::make_shared<const TopologyFile>(std::move(content));
    follow_topology();
}

void Scenario::follow_topology() {
    const FabricParameters usual;
    const std::optional<std::uint32_t> room = fabric.capacity();
    if (!hosts_chosen && (std::exchange(hosts_follow_topology_, room.has_value()) || room))
        fabric.hosts = room.value_or(usual.hosts);
    if (ratio_sets_uplinks_ && fabric.has_leaves()) {
        fabric.uplink_rate = fabric.oversubscribed_uplink(every_host.node.adapter.mac.rate);
        return;
    }
    if (uplink_rate_chosen_) return;
    const bool is_uniform = fabric.topology == "fat-tree" || fabric.topology == "file";
    fabric.uplink_rate = is_uniform ? every_host.node.adapter.mac.rate : usual.uplink_rate;
}

std::string_view Scenario::overruler_of(std::string_view path) const {
    constexpr std::string_view group = "fabric.";
    if (path.starts_with(group) && !fabric.takes(path.substr(group.size()))) return "fabric.topology";
    if (path == "fabric.uplink_rate" && fabric.has_leaves() && ratio_sets_uplinks_) return "fabric.oversubscription";
    if (path == "fabric.oversubscription" && fabric.has_leaves() && !ratio_sets_uplinks_) return "fabric.uplink_rate";
    if (path == "switch.alpha" && switches.shared_buffer == 0) return "switch.shared_buffer";
    return path == "switch.flowlet_gap" && switches.routing != "flowlet" ? "switch.routing" : "";
}

bool Scenario::names_file(std::string_view path) {
    return path == "fabric.file" || path == "traffic.flows" || path == "traffic.sizes";
}

void Scenario::add_fault(const std::string& text, const std::string& place) {
    faults.push_back(in_context(in_quotes(text), [&] { return parse_fault(text); }));
    faults.back().rule.id = faults.size() - 1;
    faults.back().text = text;
    faults.back().place = place + ": " + in_quotes(text);
}

void Scenario::apply(const Setting& setting, const std::string& file) {
    in_context(setting.place, [&] {
        const std::string& path = setting.path;
        if (path == "faults" || path == "fabric.faults") return add_fault(setting.value, setting.place);
        if (PresetRecord::has_key(path)) return record.read(setting, file);
        if (path.ends_with(".faults") || path.ends_with(".preset") || path.ends_with(".format")) {
            throw InputError(in_quotes(path.substr(path.rfind('.') + 1)) + " belongs above the first [table]");
        }
        if (path == "preset") throw InputError("a preset cannot name another preset");
        if (setting.in_array) throw InputError(ParameterTable(*this).at(path).path + " takes one value, not a list");
        set(path, names_file(path) && !setting.value.empty() ? beside(file, setting.value) : setting.value,
            setting.place);
    });
}

void Scenario::apply_preset(const std::string& name) {
    for (const Setting& setting : read_preset(name)) apply(setting, name);
}

void Scenario::load(const std::string& file, bool with_its_presets) {
    const std::vector<Setting> settings = read_settings_file(file);
    for (const Setting& setting : settings) {
        if (setting.path != "preset" || !with_its_presets) continue;
        const std::string& name = setting.value;
        in_context(setting.place, [&] { apply_preset(is_preset_file(name) ? beside(file, name) : name); });
    }
    for (const Setting& setting : settings) {
        if (setting.path != "preset") apply(setting, file);
    }
}

std::vector<std::pair<std::string, std::string>> Scenario::values() const {
    Scenario copy = *this; // a table refers to members that it may set
    const ParameterTable table(copy);
    std::vector<std::pair<std::string, std::string>> result;
    for (const ParameterTable::Entry& entry : table.entries()) result.emplace_back(entry.path, entry.get());
    for (const auto& [index, settings] : own_settings_) {
        for (const Setting& setting : settings)
            result.emplace_back(fmt::format("host{}.{}", index, setting.path), setting.value);
    }
    return result;
}

Scenario::Host Scenario::host(std::size_t index) const {
    Host result = every_host;
    if (const TopologyFile* file = fabric.from_file(); file != nullptr && index < file->graph.hosts()) {
        const Topology& graph = file->graph;
        const auto& [rate, delay, loss] =
            graph.cables()[graph.uplink_of(static_cast<Topology::Device>(index)).cable].properties;
        result.node.adapter.mac.rate = rate.value_or(result.node.adapter.mac.rate);
        result.link.delay = delay.value_or(result.link.delay);
        result.link.loss = loss.value_or(result.link.loss);
    }
    const auto own = own_settings_.find(index);
    if (own == own_settings_.end()) return result;
    const ParameterTable table(result);
    for (const Setting& setting : own->second) table.set(setting.path, setting.value);
    return result;
}

Scenario::Host Scenario::cabled_host(std::size_t index) const {
    Host result = host(index);
    net::Mac::Parameters& port = result.node.adapter.mac;
    port.pause_delay = 2 * result.link.delay;
    if (ports() == 2 && fabric.is_direct(2)) {
        const Host peer = host(1 - index);
        const net::Mac::Parameters& peer_port = peer.node.adapter.mac;
        port.rate.bits_per_second = std::min(port.rate.bits_per_second, peer_port.rate.bits_per_second);
        port.pause_delay = result.link.delay + peer.link.delay + peer_port.pause_response;
    }
    return result;
}

bool Scenario::overrides(std::size_t host, std::string_view path) const {
    const auto own = own_settings_.find(host);
    return own != own_settings_.end() && std::ranges::count(own->second, path, &Setting::path) != 0;
}

bool Scenario::has_netdev() const {
    const auto has_one = [this](const auto& own) {
        return own.first < fabric.hosts && host(own.first).node.has_netdev();
    };
    return (own_settings_.size() < fabric.hosts && every_host.node.has_netdev()) ||
           std::ranges::any_of(own_settings_, has_one);
}

std::uint64_t Scenario::port_mtu(std::size_t index) const {
    return overrides(index, "adapter.roce.mtu") ? host(index).node.adapter.roce.mtu : every_host.node.adapter.roce.mtu;
}

std::uint16_t Scenario::traffic_mtu(std::size_t a, std::size_t b) const {
    const std::size_t narrower = port_mtu(a) <= port_mtu(b) ? a : b;
    const std::uint64_t allowed = port_mtu(narrower);
    if (traffic.mtu.value_or(0) > allowed) {
        throw InputError(fmt::format("traffic.mtu is {}, but adapter.roce.mtu of host{} is only {}",
                                     traffic.mtu.value_or(0), narrower, allowed));
    }
    if (traffic.mtu.value_or(0) > external.real_mtu) {
        throw InputError(fmt::format("traffic.mtu is {}, but the real port's is only {}", traffic.mtu.value_or(0),
                                     external.real_mtu));
    }
    return static_cast<std::uint16_t>(traffic.mtu.value_or(std::min(allowed, external.real_mtu)));
}

bool Scenario::needs_icrc() const {
    if (!is_closed()) return true;
    const auto corrupts = [](const Fault& fault) { return fault.rule.action == net::FaultAction::corrupt; };
    const auto has_corrupting_link = [this](const auto& own) { return host(own.first).link.corruption > 0; };
    return every_host.link.corruption > 0 || std::ranges::any_of(faults, corrupts) ||
           std::ranges::any_of(own_settings_, has_corrupting_link);
}

bool Scenario::allows_turns() const {
    return is_closed() && scrutiny != Scrutiny::transactions && simulation.timing == "at";
}

std::uint32_t Scenario::train_bytes() const {
    if (!is_closed() || scrutiny != Scrutiny::results || simulation.timing != "lt" || !faults.empty() ||
        !fabric.is_direct(ports()))
        return 0;
    std::uint64_t bytes = roce::longest_train;
    for (const std::size_t index : {0, 1}) {
        const auto& [node, link] = cabled_host(index);
        if (link.loss + link.duplication + link.reordering + link.corruption > 0 ||
            !node.adapter.faults.armed().empty())
            return 0;
        // A train is stored whole at each hop, which shows in the times unless the host is well ahead of the wire.
        const double host_rate =
            std::min(node.pcie.tlp_rate().bits_per_second, node.host.memory.bandwidth.bits_per_second);
        if (host_rate / 2 < node.adapter.mac.rate.bits_per_second ||
            node.adapter.roce.prefetch_time < adapter::RoceParameters{}.prefetch_time)
            return 0;
        // A train must neither hold the wire for long, nor fill the receiver's buffer.
        const auto on_wire = static_cast<std::uint64_t>(to_seconds(5us) * node.adapter.mac.rate.bits_per_second / 8);
        bytes = std::min({bytes, on_wire, node.adapter.mac.pause_above() / 4});
    }
    return static_cast<std::uint32_t>(bytes);
}

void Scenario::validate() const {
    if (const auto beyond = own_settings_.lower_bound(fabric.hosts); beyond != own_settings_.end()) {
        throw InputError(fmt::format("{}: there is no host{}, because fabric.hosts is {}", beyond->second[0].place,
                                     beyond->first, fabric.hosts));
    }
    fabric.validate(ports());
    switches.validate();
}

} // namespace rnicsim
