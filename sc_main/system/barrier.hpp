#pragma once

#include <rnicsim/driver/machine.hpp>

#include <vector>

namespace rnicsim {

/// Where programs on different hosts wait for each other, outside the simulated network and at no cost.
class Barrier {
public:
    explicit Barrier(std::size_t programs) : programs_(programs) {}

    /// Returns when all have come, and gives the time at which the last one did.
    Time meet(driver::Machine& machine) {
        machine.synchronize();
        latest_ = std::max(latest_, machine.now());
        waiting_.push_back(&machine);
        const std::uint64_t round = round_;
        if (waiting_.size() == programs_) {
            met_at_ = latest_;
            ++round_;
            for (driver::Machine* waiter : waiting_) waiter->wake();
            waiting_.clear();
        }
        machine.spin_until([&] { return round_ != round; });
        machine.sleep_until(met_at_);
        return met_at_;
    }

private:
    std::size_t programs_;
    std::vector<driver::Machine*> waiting_;
    std::uint64_t round_ = 0;
    Time latest_{};
    Time met_at_{};
};

} // namespace rnicsim
