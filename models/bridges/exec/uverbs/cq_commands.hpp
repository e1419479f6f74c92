/// The commands for completion queues and their channels.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void create_channel(UserContext& context, Invocation& call);
void create_cq(UserContext& context, Invocation& call);
void create_cq_extended(UserContext& context, Invocation& call);
void resize_cq(UserContext& context, Invocation& call);
void destroy_cq(UserContext& context, Invocation& call);

} // namespace rnicsim::exec
