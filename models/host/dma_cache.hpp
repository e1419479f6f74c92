#pragma once

#include <rnicsim/support/lru_set.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::host {

/// The part of the processor's last-level cache that serves DMA, as with Intel's DDIO. It keeps the lines that DMA has
/// used last, and holds no data. Software's accesses are not seen, so a read stands in for them and allocates too.
class DmaCache {
public:
    static constexpr std::uint64_t line_bytes = 64;

    struct Parameters {
        std::uint64_t size = 0;
        Duration read_latency = 70ns;
        Duration write_latency = 20ns;
        BitRate bandwidth = gigabits_per_second(3200);
        void declare(ParameterList& list);
    };

    /// Throws InputError if it would not hold a line.
    explicit DmaCache(const Parameters& parameters);

    /// Brings a range in, and says how many of its bytes were missing.
    std::uint64_t touch(std::uint64_t address, std::uint64_t size);

private:
    LruSet lines_;
};

} // namespace rnicsim::host
