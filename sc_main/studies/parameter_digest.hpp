#pragma once

#include <rnicsim/scenario/scenario.hpp>

namespace rnicsim {

/// A number that changes with the value of any parameter but those that single hosts have of their own. It is far
/// cheaper than Scenario::values(), and means nothing to another build of the program.
std::uint64_t digest_of_parameters(Scenario scenario);

} // namespace rnicsim
