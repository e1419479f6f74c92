#pragma once

#include <rnicsim/host/cpu.hpp>
#include <rnicsim/system/split/lockstep.hpp>

namespace rnicsim::split {

/// Where one program on each host waits for the others, on whichever rank. All go on a fixed time after the last has
/// come, which is enough for every rank to hear of it.
class Meeting {
public:
    Meeting(std::size_t programs, Lockstep* lockstep)
        : programs_(programs), arrivals_(lockstep, [this](Time at) { note_arrival(at); }) {}

    /// Returns the time at which all go on.
    Time attend(host::Cpu& cpu) {
        cpu.synchronize();
        waiting_.push_back(&cpu);
        const std::uint64_t round = round_;
        arrivals_.tell(cpu.time());
        while (round_ == round) cpu.idle(never);
        return ended_at_;
    }

private:
    void note_arrival(Time at) {
        latest_ = std::max(latest_, at);
        if (++arrived_ == programs_) end_.wake_at(latest_ + longest_lead);
    }

    void end() {
        arrived_ = 0;
        ++round_;
        ended_at_ = now();
        for (host::Cpu* cpu : std::exchange(waiting_, {})) cpu->wake_idle(now());
        after_end_.wake_at(now() + Duration{1});
    }

    std::size_t programs_;
    Broadcast<Time> arrivals_;
    Timer end_{[this] { end(); }};
    /// The run may end with the meeting, so no host may run ahead of it until all have gone on.
    Timer after_end_{[] {}};
    std::vector<host::Cpu*> waiting_;
    std::size_t arrived_ = 0;
    std::uint64_t round_ = 0;
    Time latest_{};
    Time ended_at_{};
};

} // namespace rnicsim::split
