#pragma once

#include <fuzz/forwarding_machine.hpp>

#include <algorithm>

namespace rnicsim::bench {

/// Makes the reference driver leave out its accesses to the adapter.
class ForgetfulMachine final : public fuzz::ForwardingMachine {
public:
    using ForwardingMachine::ForwardingMachine;

    void without_writes(const std::function<void()>& action) { with(skips_writes_, action); }
    /// Each gives 0, and takes long enough for a command to end.
    void without_reads(const std::function<void()>& action) { with(skips_reads_, action); }

    void read_mmio(BusAddress address, Bytes data) override {
        if (!skips_reads_) return ForwardingMachine::read_mmio(address, data);
        std::ranges::fill(data, 0);
        sleep_until(now() + 100us);
    }
    void write_mmio(BusAddress address, ConstBytes data) override {
        if (!skips_writes_) ForwardingMachine::write_mmio(address, data);
    }
    void write_combined(BusAddress address, ConstBytes data) override {
        if (!skips_writes_) ForwardingMachine::write_combined(address, data);
    }

private:
    static void with(bool& flag, const std::function<void()>& action) {
        flag = true;
        action();
        flag = false;
    }

    bool skips_reads_ = false;
    bool skips_writes_ = false;
};

} // namespace rnicsim::bench
