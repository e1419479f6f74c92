#pragma once

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

/// For how much of the time a resource was busy, or a credit, window or depth held work back.
struct Utilisation {
    std::string name; ///< the module's path, and the resource's name
    double percent = 0;
    bool is_limit = false;
    std::size_t count = 1; ///< of alike ones that it stands for
};

/// Measures every resource and limit of the simulation over the time in which there is traffic. So set-up, tear-down
/// and long pauses count neither as busy nor as idle.
class UtilisationMeter {
public:
    /// A gap between requests that is shorter than `shortest_pause` counts as traffic.
    explicit UtilisationMeter(Duration shortest_pause) : shortest_pause_(shortest_pause) {}

    /// Says that the first of some requests has come, or the last has been completed.
    void set_active(bool active);
    /// Since the last call; the busiest first, down to 0.1%.
    std::vector<Utilisation> take();

private:
    struct Gauge {
        const Module* module = nullptr;
        const Resource* resource = nullptr; ///< or else the next
        Limit limit{};
        Duration at_start{};
        Duration at_pause{};
        Duration total{};

        Duration read(Time at) const {
            return resource != nullptr ? resource->busy_until(at) : limit.exhausted->read(at);
        }
    };

    void find_gauges();
    void open_span();
    void pause();
    void close_span();

    Duration shortest_pause_;
    std::vector<Gauge> gauges_;
    bool active_ = false;
    Time started_ = never; ///< of the open span
    Time paused_{};
    Duration total_{};
};

/// Makes one row, as in "host[1-7].pcie.upstream", of three or more that differ only in their numbers and are about
/// as busy. It has the figure of the busiest.
std::vector<Utilisation> fold_alike(const std::vector<Utilisation>& busiest_first);

} // namespace rnicsim
