#pragma once

#include <string>
#include <string_view>

namespace rnicsim {

/// A mistake of the driver's, and what the device did about it.
struct Diagnosis {
    std::string_view rule; ///< the broken rule's name, a literal such as "lkey-range"
    std::string subject;   ///< "QP 3, send slot 17, SGE 1"
    std::string detail;    ///< the offending field and why it offends
    std::string reaction;  ///< "completed with LOC_PROT_ERR; the QP is now in ERR"
};

} // namespace rnicsim
