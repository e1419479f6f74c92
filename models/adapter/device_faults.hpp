#pragma once

#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

/// Things that go wrong in the device, on demand, so that a driver's error paths can be tested. Counts start at 1,
/// and a count or a time of 0 means never.
struct DeviceFaults {
    std::uint32_t failed_command = 0;
    std::uint32_t late_command = 0;
    Duration lateness = 15s;
    std::uint32_t lost_interrupt = 0;
    std::uint32_t aborted_read = 0;
    Time spurious_interrupt_at{};
    Time fatal_error_at{};
    Time removal_at{};

    /// The names of those that are set.
    std::vector<std::string_view> armed() const;

    void declare(ParameterList& list) {
        constexpr Range<std::uint32_t> count{0, 0xffffffff};
        constexpr Range<Duration> time{0ns, 1'000'000s};
        list.add("failed_command", failed_command, count,
                 "Number of the command that is refused with EIO, counted from 1; 0 is none");
        list.add("late_command", late_command, count, "Number of the command whose interrupt comes late; 0 is none");
        list.add("lateness", lateness, time, "How late the interrupt of late_command comes");
        list.add("lost_interrupt", lost_interrupt, count, "Number of the interrupt that is never raised; 0 is none");
        list.add("aborted_read", aborted_read, count,
                 "Number of the DMA read that is answered with an abort; 0 is none");
        list.add("spurious_interrupt_at", spurious_interrupt_at, time,
                 "Time at which every vector fires for no reason; 0 is never");
        list.add("fatal_error_at", fatal_error_at, time,
                 "Time at which DEVICE_FATAL is raised and every QP fails; 0 is never");
        list.add("removal_at", removal_at, time,
                 "Time at which the adapter vanishes from its slot and the wire; 0 is never");
    }
};

} // namespace rnicsim::adapter
