#include <rnicsim/exec/uverbs/limits.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::exec {

void require_within_limit(const VerbsDevice& device, std::uint64_t value, std::uint64_t limit, std::string_view what,
                          std::string_view parameter) {
    try {
        device::require_at_most(value, limit, what, parameter);
    } catch (const device::Refusal& refusal) {
        device.host.cpu.diagnose({refusal.rule, device.node.device_name(), refusal.what(), "refused with EINVAL"});
        throw Refusal{EINVAL};
    }
}

void refuse_context(const VerbsDevice& device, std::uint32_t pages) {
    device.host.cpu.diagnose(
        {"resource-limit", device.node.device_name(),
         fmt::format("{} contexts are open, and the {} doorbell pages have no room for the {} of another{}",
                     device.contexts.size(), device.node.capabilities.max_contexts, pages,
                     device::advice_to_raise("contexts")),
         "refused with ENOMEM"});
    throw Refusal{ENOMEM};
}

} // namespace rnicsim::exec
