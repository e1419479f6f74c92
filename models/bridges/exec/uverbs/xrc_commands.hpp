/// The commands for XRC. A domain is a PD of the kernel's; it and its receive QPs can be open in several contexts, and
/// last until they are open in none.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

void open_xrc_domain(UserContext& context, Invocation& call);
void create_xrc_srq(UserContext& context, Invocation& call);
void open_qp(UserContext& context, Invocation& call);

/// Its domain is given in place of a PD.
ib_uverbs_create_qp_resp make_xrc_receive_qp(UserContext& context, const ib_uverbs_ex_create_qp& input);

} // namespace rnicsim::exec
