#include <rnicsim/adapter/device_faults.hpp>

namespace rnicsim::adapter {

std::vector<std::string_view> DeviceFaults::armed() const {
    std::vector<std::string_view> names;
    if (failed_command != 0) names.emplace_back("failed_command");
    if (late_command != 0) names.emplace_back("late_command");
    if (lost_interrupt != 0) names.emplace_back("lost_interrupt");
    if (aborted_read != 0) names.emplace_back("aborted_read");
    if (spurious_interrupt_at != 0ns) names.emplace_back("spurious_interrupt_at");
    if (fatal_error_at != 0ns) names.emplace_back("fatal_error_at");
    if (removal_at != 0ns) names.emplace_back("removal_at");
    return names;
}

} // namespace rnicsim::adapter
