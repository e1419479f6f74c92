#pragma once

#include <rnicsim/host/cpu.hpp>
#include <rnicsim/system/split/lockstep.hpp>

namespace rnicsim::split {

inline constexpr Duration meeting_time = 1us;

/// Where one program on each host waits for the others, on whichever rank. All go on `meeting_time` after the last has
/// come.
class Meeting {
public:
    Meeting(std::size_t hosts, Lockstep* lockstep)
        : waiting_(hosts), arrivals_(lockstep, [this](Time at) { note_arrival(at); }) {}

    /// Returns the time at which all go on.
    Time attend(std::size_t host, host::Cpu& cpu) {
        cpu.synchronize();
        waiting_[host] = &cpu;
        arrivals_.tell(cpu.time());
        while (attends(host)) cpu.idle(never);
        return ended_at_;
    }
    bool attends(std::size_t host) const { return waiting_[host] != nullptr; }

private:
    void note_arrival(Time at) {
        latest_ = std::max(latest_, at);
        if (++arrived_ == waiting_.size()) end_.wake_at(latest_ + meeting_time);
    }

    void end() {
        arrived_ = 0;
        ended_at_ = now();
        for (host::Cpu*& cpu : waiting_) {
            if (cpu != nullptr) std::exchange(cpu, nullptr)->wake_idle(now());
        }
        after_end_.wake_at(now() + Duration{1});
    }

    std::vector<host::Cpu*> waiting_; ///< by host
    Broadcast<Time> arrivals_;
    Timer end_{[this] { end(); }};
    /// The run may end with the meeting, so no host may run ahead of it until all have gone on.
    Timer after_end_{[] {}};
    std::size_t arrived_ = 0;
    Time latest_{};
    Time ended_at_{};
};

} // namespace rnicsim::split
