/// The commands for memory regions and windows.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void register_memory(UserContext& context, Invocation& call);
void reregister_memory(UserContext& context, Invocation& call);
void allocate_window(UserContext& context, Invocation& call);

} // namespace rnicsim::exec
