#include <rnicsim/device/address_handles.hpp>

#include <rnicsim/device/qp_rules.hpp>

namespace rnicsim::device {

Reply AddressHandles::run(const command::CreateAddress& command) {
    contexts_.check(command.context);
    check_address(command.vector);
    const AhHandle address = addresses_.next(limits_.max_address_handles);
    hardware_.set_address(address, &command);
    addresses_.add(command.context);
    contexts_.count_user(command.context, +1);
    return {.handle = raw(address)};
}

Reply AddressHandles::run(const command::DestroyAddress& command) {
    contexts_.count_user(addresses_.at(command.address), -1);
    hardware_.set_address(command.address, nullptr);
    addresses_.remove(command.address);
    return {};
}

void AddressHandles::clear() {
    for (const AhHandle handle : addresses_.handles()) run(command::DestroyAddress{handle});
}

} // namespace rnicsim::device
