/// The commands for queue pairs and shared receive queues.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void create_qp(UserContext& context, Invocation& call);
void create_qp_extended(UserContext& context, Invocation& call);
void modify_qp(UserContext& context, Invocation& call);
void query_qp(UserContext& context, Invocation& call);
void create_srq(UserContext& context, Invocation& call);
void modify_srq(UserContext& context, Invocation& call);
void query_srq(UserContext& context, Invocation& call);

} // namespace rnicsim::exec
