/// The commands for address handles and multicast groups.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void create_address(UserContext& context, Invocation& call);
void attach_multicast(UserContext& context, Invocation& call);
void detach_multicast(UserContext& context, Invocation& call);

/// Finds the destination's MAC address, and refuses a path that the port cannot take.
AddressVector resolve_path(UserContext& context, const ib_uverbs_qp_dest& destination);

} // namespace rnicsim::exec
