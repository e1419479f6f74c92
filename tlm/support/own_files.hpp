#pragma once

#include <filesystem>

namespace rnicsim {

/// Where a file that comes with the running program belongs, such as a plug-in; it may be missing. The build tree has
/// the layout of an installation, so this holds in both.
std::filesystem::path own_file(const std::filesystem::path& name);
/// The same for what does not depend on the processor, such as the examples.
std::filesystem::path own_data(const std::filesystem::path& name);

} // namespace rnicsim
