/// The commands for flow rules and receive-side scaling. To the adapter, a work queue is a raw packet QP without a send
/// queue; indirection tables and the QPs that hash over them exist only here, and go into each rule.
#pragma once

#include <rnicsim/exec/uverbs/user_context.hpp>

namespace rnicsim::exec {

inline constexpr std::uint32_t most_indirection_tables = 1024;

void create_flow(UserContext& context, Invocation& call);
void create_work_queue(UserContext& context, Invocation& call);
void modify_work_queue(UserContext& context, Invocation& call);
void create_indirection_table(UserContext& context, Invocation& call);

/// A QP that spreads what it receives over an indirection table.
ib_uverbs_create_qp_resp make_rss_qp(UserContext& context, Invocation& call, const ib_uverbs_ex_create_qp& input);

} // namespace rnicsim::exec
