#pragma once

#include <rnicsim/platform/addresses.hpp>
#include <rnicsim/platform/scenario.hpp>

namespace rnicsim {

/// A scenario's hosts, "host0" and on, and the fabric between them. A process can build one.
class Platform {
public:
    /// Also sets the simulation's timing mode, quantum and seed. Throws InputError.
    explicit Platform(const Scenario& scenario);

    std::size_t size() const { return nodes_.size(); }
    Node& node(std::size_t index) { return nodes_.at(index); }
    Fabric& fabric() { return *fabric_; }

    /// Starts software on a host's CPU. The simulation pauses when the last program has returned, or one throws.
    void spawn(std::size_t host, std::function<void()> program);
    /// Likewise, after the reference driver has brought the host's adapter up.
    void spawn_driver(std::size_t host, std::function<void(driver::Device&)> program);
    std::size_t programs_running() const { return running_; }
    /// What a program threw, with its host's name; or empty.
    const std::string& program_error() const { return error_; }

private:
    std::deque<Node> nodes_;
    std::unique_ptr<Fabric> fabric_;
    std::size_t started_ = 0;
    std::size_t running_ = 0;
    std::string error_;
};

} // namespace rnicsim
