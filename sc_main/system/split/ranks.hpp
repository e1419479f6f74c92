#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace rnicsim::split {

/// The processes that share one run.
class Ranks {
public:
    using Message = std::vector<std::uint8_t>;

    virtual ~Ranks() = default;
    virtual std::size_t own() const = 0;
    virtual std::size_t count() const = 0;
    /// Sends `out[r]` to each other rank r, and waits until `in[r]` holds what it sent. All ranks call this together.
    virtual void exchange(std::span<const Message> out, std::span<Message> in) = 0;
};

/// Null unless an MPI launcher has started this program more than once. Throws if it was built without MPI.
std::unique_ptr<Ranks> join_ranks();

} // namespace rnicsim::split

/// In a library of its own, so that a run in one process does not pay for loading MPI.
extern "C" rnicsim::split::Ranks* rnicsim_join_mpi_ranks();
