#pragma once

namespace rnicsim::cli {

/// The commit that the program was built from, like "9cd8ecc" or "9cd8ecc, modified"; "unknown" for a copy without
/// history. cmake/source_commit.cmake writes it.
const char* source_commit();

} // namespace rnicsim::cli
