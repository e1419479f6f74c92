#include <rnicsim/device/refusal.hpp>

namespace rnicsim::device {

void throw_refusal(Error error, std::string_view rule, fmt::string_view format, fmt::format_args values) {
    throw Refusal(error, rule, fmt::vformat(format, values));
}

} // namespace rnicsim::device
