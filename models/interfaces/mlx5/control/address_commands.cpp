#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace roce_address = mlx5::roce_address;

class AddressCommands final : public CommandSet {
public:
    explicit AddressCommands(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override {
        constexpr std::uint32_t with_entry = 16 + roce_address::size;
        table.add({0x760, "QUERY_ROCE_ADDRESS", 16, with_entry, handler(this, &AddressCommands::query)});
        table.add({0x761, "SET_ROCE_ADDRESS", with_entry, 16, handler(this, &AddressCommands::set)});
        table.add({0x765, "QUERY_HCA_VPORT_PKEY", 16, 20, handler(this, &AddressCommands::query_pkeys)});
    }

    void clear() override { entries_.clear(); }

private:
    using Entry = std::array<std::uint8_t, roce_address::size>;

    void set(Message& message) {
        constexpr std::uint32_t roce_v2 = 2;
        const std::uint32_t index = index_in(message);
        const auto entry = load<Entry>(message.bytes_at(roce_address::gid, sizeof(Entry)).data());
        if (const auto gid = load<Gid>(entry.data()); gid != Gid{}) {
            require(message.get(roce_address::version) == roce_v2, "feature-not-offered", "only RoCEv2 is offered");
            const bool tagged = message.get(roce_address::has_vlan) != 0;
            hca_.execute(
                command::BindGid{index, {gid, tagged ? message.get<std::uint16_t>(roce_address::vlan) : no_vlan}});
            entries_[index] = entry;
        } else if (entries_.erase(index) != 0) {
            hca_.execute(command::UnbindGid{index});
        }
        if (entries_.empty()) return;
        // The lowest entry is that of the netdev itself, whose address is the port's.
        const MacAddress port_mac = mac_in(entries_.begin()->second);
        hca_.firmware.set_mac(port_mac);
        for (const auto& [bound, its] : entries_)
            hca_.firmware.tables().transport().set_gid_mac(bound, mac_in(its) == port_mac ? MacAddress{} : mac_in(its));
    }

    static MacAddress mac_in(const Entry& entry) {
        return load<MacAddress>(&entry[(roce_address::mac - roce_address::gid) / 8]);
    }

    void query(Message& message) const {
        const auto entry = entries_.find(index_in(message));
        if (entry != entries_.end()) message.set_bytes(roce_address::gid, entry->second);
    }

    std::uint32_t index_in(Message& message) const {
        const std::uint32_t index = message.get(roce_address::index);
        require(index < hca_.limits.gid_table_size, "table-index", "GID index {} is past the table of {}", index,
                hca_.limits.gid_table_size);
        return index;
    }

    // The smallest table that the capabilities can publish has 128 entries. Those past the port's own are empty.
    void query_pkeys(Message& message) const {
        constexpr std::uint32_t published = 128, whole_table = 0xffff;
        const std::uint32_t index = message.get({0x70, 16, "pkey_index"});
        require(index < published || index == whole_table, "table-index", "P_Key index {} is past the table of {}",
                index, published);
        const std::uint32_t first = index == whole_table ? 0 : index;
        for (std::uint32_t i = 0; i < (index == whole_table ? published : 1); ++i)
            message.set({0x90 + 32 * i, 16}, hca_.firmware.tables().transport().query_pkey(first + i));
    }

    Hca& hca_;
    std::map<std::uint32_t, Entry> entries_;
};

} // namespace

std::unique_ptr<CommandSet> make_address_commands(Hca& hca) { return std::make_unique<AddressCommands>(hca); }

} // namespace rnicsim::interfaces::hca
