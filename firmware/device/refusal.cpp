#include <rnicsim/device/refusal.hpp>

namespace rnicsim::device {

std::string advice_to_raise(std::string_view parameter) {
    if (parameter.empty()) return {};
    return fmt::format("; raise adapter.limits.{}, unless the host interface has no room for more", parameter);
}

void throw_refusal(Error error, std::string_view rule, fmt::string_view format, fmt::format_args values) {
    throw Refusal(error, rule, fmt::vformat(format, values));
}

} // namespace rnicsim::device
