#pragma once

#include <rnicsim/ethernet/ethernet_bridge.hpp>
#include <rnicsim/ethernet/shared_mac.hpp>
#include <rnicsim/fabric/addresses.hpp>
#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/system/node.hpp>

namespace rnicsim {

namespace verbs {
struct SharedPort;
}
namespace split {
class Lockstep;
class Meeting;
class Turns;
} // namespace split

/// The addresses of the first `count` hosts.
std::vector<bridges::Station> stations_of(std::size_t count);

/// A scenario's hosts, "host0" and on, and the fabric between them. A process can build one.
class System {
public:
    /// Also sets the simulation's timing mode, quantum and seed. Throws InputError.
    explicit System(const Scenario& scenario);
    ~System();

    const Scenario& scenario() const { return scenario_; }
    std::size_t size() const { return hosts_; }
    /// False only in a run that is split.
    bool simulates(std::size_t host) const { return host - first_host_ < nodes_.size(); }
    Node& node(std::size_t index) { return nodes_.at(index - first_host_); }
    Fabric& fabric() { return *fabric_; }

    /// The fabric's ports: the hosts', then the Ethernet bridges', then the foreign ones.
    std::size_t ports() const { return scenario_.ports(); }
    std::deque<bridges::EthernetBridge>& ethernet_bridges() { return ethernet_bridges_; }
    /// Null unless the host's adapter shares its port with a network card.
    bridges::SharedMac* shared_mac(std::size_t host) { return shared_macs_.at(host - first_host_); }
    /// Null for a port where no real machine's frames enter.
    bridges::FrameInlet* inlet(std::size_t port);
    /// Made on first use, which must be during elaboration.
    bridges::EventLoop& event_loop();
    bool has_external_links() const { return event_loop_ != nullptr && !event_loop_->stopped(); }
    /// Null without the verbs backend.
    verbs::SharedPort* real_port() { return real_port_.get(); }
    /// Waits until the real device has the host's receives. Empty without the verbs backend.
    const bridges::Fence& fence(std::size_t host) const { return fences_.at(host - first_host_); }
    /// The IPv4 address under which real peers reach a host: with the verbs backend, the real port's.
    std::uint32_t external_address(std::size_t host) const;

    /// Before the simulation starts: lets each host and switch run ahead of the others, by no more than `lead`.
    /// Programs on different hosts must then affect each other no sooner, but through the fabric and the meeting.
    split::Turns& take_turns(Duration lead, const split::Meeting& meeting, split::Lockstep* lockstep);
    /// For a process that is about to end: its exit frees the modules much sooner than their destructors would.
    void leave_modules_to_exit();

    /// Starts software on a host's CPU. The simulation pauses when the last program has returned, or one throws.
    void spawn(std::size_t host, std::function<void()> program);
    /// Likewise, after the reference driver has brought the host's adapter up.
    void spawn_driver(std::size_t host, std::function<void(driver::Device&)> program);
    std::size_t programs_running() const { return running_; }
    /// What a program threw, with its host's name; or empty.
    const std::string& program_error() const { return error_; }

private:
    void add_hosts(const Scenario& scenario);
    void add_ethernet_bridges(const Scenario& scenario);

    Scenario scenario_;
    std::size_t hosts_;
    std::size_t first_host_;
    std::unique_ptr<split::Turns> turns_; ///< has the agendas of the modules' stages, so it outlives them
    std::unique_ptr<bridges::EventLoop> event_loop_;
    std::unique_ptr<verbs::SharedPort> real_port_;
    std::deque<Node> nodes_;
    std::vector<bridges::SharedMac*> shared_macs_;
    std::vector<bridges::Fence> fences_;
    std::deque<bridges::EthernetBridge> ethernet_bridges_;
    std::unique_ptr<Fabric> fabric_;
    std::size_t started_ = 0;
    std::size_t running_ = 0;
    std::string error_;
};

} // namespace rnicsim
