/// The commands for contexts, queries and protection domains.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void get_context(UserContext& context, Invocation& call);
void query_device(UserContext& context, Invocation& call);
void query_device_extended(UserContext& context, Invocation& call);
void query_port(UserContext& context, Invocation& call);
void allocate_pd(UserContext& context, Invocation& call);

} // namespace rnicsim::exec
