#pragma once

#include <string>
#include <string_view>

namespace rnicsim::cli {

/// The native interface as one C header, made from the layouts in firmware/abi.
std::string native_header(std::string_view register_macros, unsigned doorbell_bar_number);

} // namespace rnicsim::cli
