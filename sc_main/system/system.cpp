#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/support/huge_pages.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/system/split/turns.hpp>
#include <rnicsim/system/system.hpp>
#include <rnicsim/verbs/netdev_backend.hpp>

namespace rnicsim {

std::vector<bridges::Station> stations_of(std::size_t count) {
    std::vector<bridges::Station> stations(count);
    for (std::size_t i = 0; i < count; ++i) stations[i] = {address_of_host(i).mac, address_of_host(i).ipv4};
    return stations;
}

System::System(const Scenario& scenario)
    : scenario_(scenario), hosts_(scenario.fabric.hosts), first_host_(scenario.external.first_host) {
    scenario.validate();
    SimulationSettings& settings = SimulationContext::outermost().settings;
    scenario.simulation.apply(settings);
    settings.payload = scenario.moves_payload();
    settings.icrc = scenario.needs_icrc();
    settings.train_bytes = scenario.train_bytes();

    // Fewer hosts fit the processor's own table of pages, and should not pay for clearing huge ones.
    if (scenario.allows_turns() && hosts_ >= 32) prefer_huge_pages(hosts_ * 512 * KiB);
    add_hosts(scenario);
    add_ethernet_bridges(scenario);
    std::vector<Fabric::Attachment> attachments;
    for (std::size_t i = 0; i < ports(); ++i) {
        const Scenario::Host host = scenario.cabled_host(i);
        attachments.push_back({host.node.adapter.mac, host.link});
    }
    fabric_ =
        std::make_unique<Fabric>("fabric", scenario.fabric, attachments, scenario.switches, scenario.every_host.link);
    for (std::size_t i = 0; i < size() + ethernet_bridges_.size(); ++i) {
        if (i < size() && !simulates(i)) continue;
        bind_sockets(i < size() ? node(i).wire_out : ethernet_bridges_[i - size()].wire_out, fabric_->lane_from(i).in);
        bind_sockets(fabric_->lane_to(i).out, i < size() ? node(i).wire_in : ethernet_bridges_[i - size()].wire_in);
    }
    for (const Fault& fault : scenario.faults) in_context(fault.place, [&] { fabric_->inject(fault); });
}

System::~System() {
    fabric_.reset();
    ethernet_bridges_.clear();
    fences_.clear();
    while (!nodes_.empty()) nodes_.pop_back(); // SystemC finds the newest socket soonest
}

split::Turns& System::take_turns(Duration lead, const split::Meeting& meeting, split::Lockstep* lockstep) {
    return *(turns_ = std::make_unique<split::Turns>(*this, lead, meeting, lockstep));
}

void System::leave_modules_to_exit() {
    if (event_loop_) return; // what leads to the real world is to be closed in good order
    using Modules = std::tuple<std::unique_ptr<split::Turns>, std::deque<Node>, std::unique_ptr<Fabric>>;
    [[gnu::used]] static const Modules* left = nullptr; // where leak checkers can find them
    left = new Modules(std::move(turns_), std::move(nodes_), std::move(fabric_));
}

bridges::EventLoop& System::event_loop() {
    if (!event_loop_) event_loop_ = std::make_unique<bridges::EventLoop>("outside");
    return *event_loop_;
}

bridges::FrameInlet* System::inlet(std::size_t port) {
    if (port >= size()) return &ethernet_bridges_.at(port - size()).inlet;
    return shared_mac(port) != nullptr ? &shared_mac(port)->inlet : nullptr;
}

void System::add_hosts(const Scenario& scenario) {
    const ExternalLinks& external = scenario.external;
    if (external.verbs_backend) {
        real_port_ =
            std::make_unique<verbs::SharedPort>(event_loop(), external.ibdev, external.ibport, external.netdev);
        if (external.trusts_peers) real_port_->real.trust_peers();
        scenario_.external.real_mtu = real_port_->real.query().active_mtu;
    } else if (!external.ibdev.empty() || external.ibport != 1) {
        throw InputError("--ibdev and --ibport need --backend verbs");
    }
    const Duration idle_round_trip = idle_round_trip_of(scenario);
    for (std::size_t i = first_host_; i < std::min(hosts_, external.end_host); ++i) {
        NodeParameters parameters = scenario.cabled_host(i).node;
        parameters.adapter.roce.transport.idle_round_trip = idle_round_trip;
        if (SimulationContext::outermost().settings.timing == Timing::lt) pace_loose_dma(parameters);
        verbs::VerbsBackend* backend = nullptr;
        if (real_port_) {
            parameters.host.memory.shareable = true;
            parameters.blocks.replace<adapter::Backend>([&](const char* /*name*/, const adapter::Setup& setup) {
                const adapter::RoceParameters& roce = setup.parameters.roce;
                std::unique_ptr<verbs::VerbsBackend> made =
                    parameters.has_netdev()
                        ? std::make_unique<verbs::NetdevBackend>("verbs", *real_port_, roce, setup.parameters.mac)
                        : std::make_unique<verbs::VerbsBackend>("verbs", *real_port_, roce.mtu);
                backend = made.get();
                return made;
            });
        }
        shared_macs_.push_back(nullptr);
        if (external.all_frames_cross && !parameters.has_netdev()) {
            bridges::EventLoop& outside = event_loop();
            parameters.blocks.replace<net::MacBlock>([this, &outside](const char* name, const adapter::Setup& setup) {
                auto made = std::make_unique<bridges::SharedMac>(name, outside, setup.parameters.mac);
                shared_macs_.back() = made.get();
                return made;
            });
        }
        Node& node = nodes_.emplace_back(fmt::format("host{}", i).c_str(), parameters, address_of_host(i));
        if (backend != nullptr) backend->use_memory(node.host.memory);
        fences_.push_back(backend != nullptr ? backend->fence(parameters.adapter.doorbells.latency) : nullptr);
    }
}

std::uint32_t System::external_address(std::size_t host) const {
    if (!real_port_) return address_of_host(host).ipv4;
    const std::optional<Gid> own = real_port_->addresses.own_gid(true);
    return own ? big_endian(load<std::uint32_t>(&(*own)[12])) : 0;
}

void System::add_ethernet_bridges(const Scenario& scenario) {
    const ExternalLinks& external = scenario.external;
    const std::vector<bridges::Station> stations = stations_of(scenario.ports() - external.foreign_ports);
    for (std::size_t i = size(); i < stations.size(); ++i) {
        ethernet_bridges_.emplace_back(
            fmt::format("host{}", i).c_str(), event_loop(),
            bridges::EthernetBridge::Parameters{scenario.cabled_host(i).node.adapter.mac.rate, stations[i],
                                                stations_of(size()), external.all_frames_cross});
    }
    if (external.peer.empty()) return;
    in_context("--peer", [&] {
        auto channel = bridges::FrameChannel::open(event_loop(), external.peer);
        channel->on_close = [](const std::string& reason) { fmt::print(stderr, "rnicsim: --peer: {}\n", reason); };
        ethernet_bridges_.back().connect(std::move(channel));
    });
}

void System::spawn(std::size_t host, std::function<void()> program) {
    Node& machine = node(host);
    ++running_;
    machine.host.cpu.spawn(fmt::format("program{}", started_++), [this, &machine, program = std::move(program)] {
        try {
            program();
            machine.host.cpu.synchronize();
        } catch (const sc_core::sc_unwind_exception&) {
            throw;
        } catch (const std::exception& error) {
            if (error_.empty()) error_ = fmt::format("{}: {}", machine.name(), error.what());
        }
        if (--running_ != 0 && error_.empty()) return;
        event_loop_ ? event_loop_->stop() : sc_core::sc_pause();
    });
}

void System::spawn_driver(std::size_t host, std::function<void(driver::Device&)> program) {
    spawn(host, [&owner = node(host), program = std::move(program)] {
        driver::Device device(owner.machine(), owner.driver_options());
        program(device);
    });
}

} // namespace rnicsim
