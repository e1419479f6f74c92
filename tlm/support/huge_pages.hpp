#pragma once

#include <cstddef>

namespace rnicsim {

/// Asks for huge pages behind the next `bytes` that the heap grows by. A run that goes round thousands of modules
/// otherwise spends a third of its time on translating addresses. From then on the heap does not shrink.
void prefer_huge_pages(std::size_t bytes);

} // namespace rnicsim
