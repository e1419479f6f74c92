#include <rnicsim/exec/processes/process_table.hpp>

namespace rnicsim::exec {

std::shared_ptr<Process> ProcessTable::find(int id, std::uint32_t number) const {
    auto known = number != 0 && number <= processes_.size() ? processes_[number - 1].lock() : nullptr;
    return known && known->id() == id ? known : nullptr;
}

std::shared_ptr<Process> ProcessTable::find_or_add(int id, Hello& hello, FileDescriptor memory) {
    if (auto known = find(id, hello.process)) return known;
    const auto vacant = std::ranges::find_if(processes_, &std::weak_ptr<Process>::expired);
    const auto slot = static_cast<std::uint32_t>(vacant - processes_.begin());
    if (slot == Process::slots) return nullptr;
    auto process = std::make_shared<Process>(id, hello.host, std::move(memory), slot, census_);
    processes_.resize(std::max<std::size_t>(processes_.size(), slot + 1));
    processes_[slot] = process;
    hello.process = slot + 1;
    return process;
}

} // namespace rnicsim::exec
