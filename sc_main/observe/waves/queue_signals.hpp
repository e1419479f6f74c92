#pragma once

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

/// Gives some QPs, SRQs and CQs of each adapter signals of their own, in scopes within the blocks that know them. A
/// trace declares its signals before any queue exists, so each scope waits for a queue: the one that it is named after,
/// or else the next that is made.
class QueueSignals {
public:
    /// `names` are like "qp18", "srq1" and "cq2". Serves the adapters that have a block among `traced`. Throws
    /// InputError.
    QueueSignals(const std::vector<std::string>& names, const std::vector<Module*>& traced);

    /// Those of `names` that no such adapter has had.
    std::vector<std::string> never_made() const;

private:
    struct Choice;
    class OfAdapter;

    static Choice parse_name(const std::string& name);

    std::shared_ptr<std::vector<Choice>> choices_;
};

} // namespace rnicsim
