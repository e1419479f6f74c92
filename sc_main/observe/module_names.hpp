#pragma once

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

/// The modules that have one of `patterns` as a part of their path, parents first. '*' stands for any text, and "all"
/// for every module. Throws InputError for a pattern that matches none.
std::vector<Module*> modules_called(const std::vector<std::string>& patterns);

} // namespace rnicsim
