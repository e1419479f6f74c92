#pragma once

#include <rnicsim/exec/processes/pin_table.hpp>

#include <vector>

namespace rnicsim::exec {

/// malloc_trim() does not say which pages it discards, so the page tables are compared before and after.
class TrimWatch {
public:
    explicit TrimWatch(int process) : process_(process) {}

    void look_before(const PinTable& pins);
    /// Tells `pins` which of the pages have gone since.
    void look_after(PinTable& pins, std::uint64_t pins_before) const;

private:
    struct Run {
        std::uint64_t start;
        std::uint64_t end;
    };

    /// The pages within `ranges` whose entry in the page map satisfies `wanted`.
    std::vector<Run> find_pages(const std::vector<Run>& ranges, bool (*wanted)(std::uint64_t entry)) const;

    int process_;
    std::vector<Run> resident_;
};

} // namespace rnicsim::exec
