#include <rnicsim/device/protection_domains.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply ProtectionDomains::run(const command::CreatePd& command) {
    contexts_.check(command.context);
    const PdHandle pd = pds_.next(limits_.max_pds);
    require_done(transport_.create_pd(pd));
    pds_.add({command.context});
    contexts_.count_user(command.context, +1);
    return {.handle = raw(pd)};
}

Reply ProtectionDomains::run(const command::DestroyPd& command) {
    const Pd& pd = pds_.at(command.pd);
    require_unused(pd.users + transport_.keys_in(command.pd), "pd-in-use", "PD", raw(command.pd));
    transport_.destroy_pd(command.pd);
    contexts_.count_user(pd.context, -1);
    pds_.remove(command.pd);
    return {};
}

void ProtectionDomains::clear() {
    for (const PdHandle handle : pds_.handles()) run(command::DestroyPd{handle});
}

} // namespace rnicsim::device
