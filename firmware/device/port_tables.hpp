#pragma once

#include <rnicsim/abi/commands.hpp>
#include <rnicsim/roce/control.hpp>

namespace rnicsim::device {

/// The port's attributes, P_Keys and GIDs.
class PortTables {
public:
    PortTables(const Capabilities& limits, roce::Control& transport)
        : limits_(limits), transport_(transport), gids_(limits.gid_table_size) {}

    Reply run(const command::QueryPort& command);
    Reply run(const command::QueryPkey& command);
    Reply run(const command::BindGid& command);
    Reply run(const command::UnbindGid& command);
    void clear();

    /// Refuses an address whose source GID is unbound, or of another IP version than its destination.
    void check_source(const AddressVector& address) const;

private:
    const Capabilities& limits_;
    roce::Control& transport_;
    std::vector<std::optional<GidEntry>> gids_;
};

} // namespace rnicsim::device
