#include <rnicsim/device/command_checks.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim::device {

void require_feature(const Capabilities& limits, std::uint32_t feature, std::string_view what) {
    if ((limits.features & feature) == 0) {
        refuse(Error::unsupported, "feature-not-offered", "this adapter does not offer {}", what);
    }
}

void require_at_most(std::uint64_t value, std::uint64_t limit, std::string_view what, std::string_view parameter) {
    if (value <= limit) return;
    refuse(Error::invalid, "size-limit", "{} is {}, above the published limit of {}{}", what, value, limit,
           advice_to_raise(parameter));
}

void require_unused(std::uint32_t users, std::string_view rule, std::string_view what, std::uint32_t handle) {
    if (users != 0)
        refuse(Error::busy, rule, "{} {} is still in use, with {} left", what, handle, counted(users, "reference"));
}

void require_done(Error error) {
    if (error != Error::none) refuse(error, "backend-refused", "the backend answered {}", name_of(error));
}

} // namespace rnicsim::device
