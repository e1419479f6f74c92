#pragma once

#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::host {

/// Something is now and then unavailable: once in each interval, from a random moment, for an exponentially distributed
/// time of at most the interval. When depends only on the seed and the name, not on who asks or in which order.
class Stalls {
public:
    struct Parameters {
        Duration interval = 1ms;
        Duration mean{}; ///< 0 for none
    };

    Stalls(const Parameters& parameters, std::uint64_t seed, std::string_view name)
        : parameters_(parameters), stream_(Random(seed, name).next()) {}

    bool occur() const { return parameters_.mean != 0ns; }
    /// When `work` that is ready at `start` is done. Each `unit`, such as a core, has stalls of its own.
    Time finish(Time start, Duration work, std::uint64_t unit = 0) const {
        return occur() ? finish_between_stalls(start, work, unit) : start + work;
    }

private:
    Time finish_between_stalls(Time start, Duration work, std::uint64_t unit) const;

    Parameters parameters_;
    std::uint64_t stream_;
};

/// What else a computer does while it runs the test, and so makes one iteration differ from the next.
struct NoiseParameters {
    bool enabled = false;
    Stalls::Parameters cpu{1ms, 3us};         ///< the kernel's timer tick
    Stalls::Parameters memory{7800ns, 150ns}; ///< DDR4's refresh interval

    void declare(ParameterList& list);
    /// The stalls that are in effect. Throws InputError if they would leave too little time for work.
    Stalls::Parameters of_cpu() const { return in_effect(cpu, "cpu"); }
    Stalls::Parameters of_memory() const { return in_effect(memory, "memory"); }

private:
    Stalls::Parameters in_effect(const Stalls::Parameters& stalls, std::string_view name) const;
};

} // namespace rnicsim::host
