#pragma once

#include <rnicsim/host/cpu.hpp>

namespace rnicsim::exec {

/// Holds each thread's adjacent stores to a write-combining mapping, so that a descriptor of several cache lines pays
/// for one fence.
class PushedStores {
public:
    struct Run {
        std::uint64_t address = 0;
        std::vector<std::uint8_t> bytes;
    };

    /// Returns all that the thread holds now.
    const Run& add(host::Cpu& cpu, std::uint64_t address, ConstBytes data) {
        const auto found = runs_.find(sc_core::sc_get_current_process_b());
        if (found != runs_.end() && found->second.address + found->second.bytes.size() != address) fence(cpu);
        Run& run = runs_.try_emplace(sc_core::sc_get_current_process_b(), Run{address}).first->second;
        run.bytes.insert(run.bytes.end(), data.begin(), data.end());
        return run;
    }

    void fence(host::Cpu& cpu) {
        if (const auto run = runs_.extract(sc_core::sc_get_current_process_b())) {
            cpu.write_combined(run.mapped().address, run.mapped().bytes);
        }
    }

private:
    std::map<const void*, Run> runs_;
};

} // namespace rnicsim::exec
