/// For the report of a hang.
#pragma once

#include <rnicsim/adapter/adapter.hpp>

namespace rnicsim::adapter {

/// All that the adapter waits for software to do, causes before their effects. Changes nothing.
std::vector<Omission> omissions_of(const Adapter& adapter, const Peek& peek);

} // namespace rnicsim::adapter
