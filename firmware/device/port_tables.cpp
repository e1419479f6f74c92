#include <rnicsim/device/port_tables.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply PortTables::run(const command::QueryPort& command) {
    Reply reply;
    require(command.port == 1, "port-number", "port {} does not exist; the only one is 1", command.port);
    reply.port = transport_.query_port();
    reply.port.gid_table_size = limits_.gid_table_size;
    return reply;
}

Reply PortTables::run(const command::QueryPkey& command) {
    Reply reply = run(command::QueryPort{command.port});
    require(command.index < reply.port.pkey_table_size, "table-index", "P_Key index {} is past the table of {}",
            command.index, reply.port.pkey_table_size);
    reply.pkey = transport_.query_pkey(static_cast<std::uint16_t>(command.index));
    return reply;
}

Reply PortTables::run(const command::BindGid& command) {
    require(command.index < gids_.size(), "table-index", "GID index {} is past the table of {}", command.index,
            gids_.size());
    require(command.entry.type <= GidType::roce_v2, "command-field", "GID type {} is unknown", raw(command.entry.type));
    require(command.entry.vlan == no_vlan || command.entry.vlan < 0xfff, "command-field", "VLAN {} is past 4094",
            command.entry.vlan);
    require_done(transport_.set_gid(command.index, command.entry));
    gids_[command.index] = command.entry;
    return {};
}

Reply PortTables::run(const command::UnbindGid& command) {
    require(command.index < gids_.size() && gids_[command.index], "gid-unbound", "no GID is bound at index {}",
            command.index);
    require_done(transport_.set_gid(command.index, std::nullopt));
    gids_[command.index].reset();
    return {};
}

void PortTables::clear() {
    for (std::uint32_t index = 0; index < gids_.size(); ++index) {
        if (gids_[index]) run(command::UnbindGid{index});
    }
}

void PortTables::check_source(const AddressVector& address) const {
    const unsigned index = address.source_gid_index;
    const std::optional<GidEntry> source = index < gids_.size() ? gids_[index] : std::nullopt;
    if (!source)
        refuse(Error::invalid, "gid-unbound", "the address vector's source is GID index {}, at which none is bound",
               index);
    require(source->type == GidType::roce_v1 || is_ipv4(source->gid) == is_ipv4(address.destination), "gid-family",
            "the address vector's source, GID index {}, and its destination differ in IP version", index);
}

} // namespace rnicsim::device
