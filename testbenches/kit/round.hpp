#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/stimulus/verbs_program.hpp>

#include <list>

namespace rnicsim::kit {

/// A host buffer, registered.
struct Registered {
    driver::HostBuffer buffer;
    driver::MemoryRegion region;
    Bytes bytes;

    Registered(driver::ProtectionDomain& pd, const rig::Data& content);

    rig::Data read() const { return {bytes.begin(), bytes.end()}; }
    rig::Data read(std::size_t offset, std::size_t length) const {
        return {bytes.begin() + offset, bytes.begin() + offset + length};
    }
};

/// Runs one verbs program through the reference drivers of two hosts, from one thread.
class Round {
public:
    /// Makes the connections. Throws a DriverError, like run(), if the adapter refuses something.
    Round(const rig::Program& program, std::array<driver::Device*, 2> devices);
    ~Round();

    /// Posts every request, and returns when all have completed or nothing has for a long time.
    void run(std::uint64_t seed);

    struct Outcome {
        std::array<rig::Observed, 2> observed; ///< by the requester's host
        std::array<QpNumber, 2> qps;
        bool notified = false; ///< each CQ that got a completion also raised its interrupt
    };
    /// For each connection.
    std::vector<Outcome> outcomes();

private:
    struct End;
    void post_all(std::uint64_t seed);
    void await_all();
    void wait_for(Duration duration);

    std::array<driver::ProtectionDomain, 2> domains_;
    std::list<End> ends_;
};

} // namespace rnicsim::kit
