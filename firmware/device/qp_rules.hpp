#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim::device {

/// Refuses a move between states that the specification forbids, or one with an attribute missing or not allowed.
void check_transition(QpType type, QpState from, QpState to, std::uint32_t mask);

/// Refuses an attribute under `mask` whose value the adapter cannot take.
void check_attributes(std::uint32_t mask, const QpAttributes& attributes, const Capabilities& limits,
                      const PortAttributes& port);

/// Refuses an address, of a QP or of an address handle, with a field that means nothing.
void check_address(const AddressVector& address);

} // namespace rnicsim::device
