#pragma once

#include <rnicsim/observe/rules/hang_watch.hpp>

#include <filesystem>

#include <sys/types.h>

namespace rnicsim {

/// Knows how much time a guest has had for itself, from what Linux's scheduler says of its QEMU. The real clock says
/// nothing: QEMU may be stopped, starved, or waiting for the model.
class GuestWitness {
public:
    void add_guest(std::uint32_t host, pid_t qemu, bool has_debugger);
    void begin_look() { ++looks_; }
    /// As HangWatch::Witness.
    std::optional<Duration> leeway_of(const HangWatch::Suspect& suspect);

private:
    struct Sample {
        std::chrono::steady_clock::time_point at{};
        Duration computed{}; ///< by the thread of the guest's processors
        Duration busy{};     ///< running or ready to, summed over all threads of QEMU and the simulator
        bool stopped = false;
    };
    struct Guest {
        std::filesystem::path process;
        bool has_debugger = false;
        std::uint64_t look = 0;
        Sample sample{};
        std::optional<Duration> own_time{}; ///< before that look
    };

    static Sample sample_of(const Guest& guest);
    static std::optional<Duration> own_time_between(const Sample& first, const Sample& second);

    std::map<std::uint32_t, Guest> guests_;
    std::uint64_t looks_ = 0;
};

} // namespace rnicsim
