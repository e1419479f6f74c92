#pragma once

#include <rnicsim/abi/flows.hpp>

#include <optional>
#include <vector>

namespace rnicsim::roce {

/// The key must be at least four bytes longer than the input.
std::uint32_t toeplitz_hash(ConstBytes key, ConstBytes input);

/// The flow rules of a port.
class FlowTable {
public:
    void add(FlowHandle handle, const FlowRule& rule);
    void remove(FlowHandle handle);
    /// The QP that takes this frame, if there is one.
    [[gnu::noinline]] std::optional<QpHandle> steer(ConstBytes frame) const;

private:
    std::vector<std::pair<FlowHandle, FlowRule>> rules_; ///< in the order in which they are tried
};

} // namespace rnicsim::roce
