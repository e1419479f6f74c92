#pragma once

#include <rnicsim/exec/processes/process.hpp>

namespace rnicsim::exec {

/// Gives each live process a slot, which picks its range of bus addresses.
class ProcessTable {
public:
    explicit ProcessTable(PinCensus& census) : census_(census) {}

    /// The process with this id, if a Welcome gave it this number.
    std::shared_ptr<Process> find(int id, std::uint32_t number) const;
    /// The process that `hello` names, or else a new one, which `hello` then names. Null if all slots are taken.
    std::shared_ptr<Process> find_or_add(int id, Hello& hello, FileDescriptor memory);

private:
    PinCensus& census_;
    std::vector<std::weak_ptr<Process>> processes_; ///< by slot
};

} // namespace rnicsim::exec
