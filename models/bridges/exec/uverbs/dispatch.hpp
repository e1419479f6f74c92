#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

/// Turns one command of <rdma/ib_user_verbs.h> into the adapter's.
void dispatch_command(UserContext& context, Invocation& call);

} // namespace rnicsim::exec
