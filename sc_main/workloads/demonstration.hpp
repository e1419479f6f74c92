#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/support/table.hpp>
#include <rnicsim/system/barrier.hpp>
#include <rnicsim/system/system.hpp>

namespace rnicsim {

/// Host 0 does one WRITE that ends in an interrupt. Then it times small and large WRITEs, SENDs and READs to host 1,
/// and whichever host receives the bytes verifies them.
class Demonstration {
public:
    /// Starts the programs. Throws InputError.
    explicit Demonstration(System& system);

    const Table& results() const { return results_; }

private:
    struct Side;
    void play(driver::Device& device, std::size_t host);
    void write_with_interrupt(Side& side);
    void measure(Side& side, Opcode opcode, std::string_view name);
    Duration transfer(Side& side, Opcode opcode, std::uint32_t size, std::uint32_t count, std::uint32_t depth);

    System& system_;
    driver::ConnectionOptions connection_{.max_reads = UINT8_MAX};
    Barrier barrier_{2};
    std::array<Side*, 2> sides_{};
    Table results_{{{"operation"}, {"round_trip_us"}, {"bandwidth_gbps", 2}, {"verified_bytes"}}};
};

} // namespace rnicsim
