#pragma once

#include <rnicsim/system/system.hpp>

namespace rnicsim {

/// Finds the faults that a scenario asks for and that never strike, so that no run passes for a test which it was not.
class FaultAudit {
public:
    explicit FaultAudit(const Scenario& scenario);

    /// A '1' for each fault that has struck in this process, and a '0' for each other.
    std::string strikes(System& system) const;
    /// Takes in the strikes of another process of a split run.
    void merge(const std::string& strikes);
    /// A sentence for each fault that has struck nowhere.
    std::vector<std::string> misses(System& system) const;

private:
    /// The hosts that have the same value share one, and it has struck if it has on any of them.
    struct DeviceFault {
        std::string_view name;
        std::string value;
        std::vector<std::size_t> hosts;
    };

    std::vector<Fault> link_faults_;
    std::vector<DeviceFault> device_faults_;
    std::string elsewhere_;
};

} // namespace rnicsim
