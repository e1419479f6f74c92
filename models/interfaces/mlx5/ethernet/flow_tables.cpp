#include <rnicsim/interfaces/mlx5/ethernet/flow_tables.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

namespace flow_table {
constexpr Field modifier{0x30, 16};
constexpr Field created{0x48, 24, "id"};
constexpr Field changes{0x70, 16};
constexpr Field type{0x80, 8};
constexpr Field number{0xa8, 24, "table"};
constexpr Field special_uses{0xc0, 4};
constexpr Field miss_action{0xc4, 4};
constexpr Field level{0xc8, 8, "level"};
constexpr Field log_size{0xd8, 8, "log_size"};
constexpr Field miss_table{0xe8, 24, "miss_table"};
constexpr Field underlay_qp{0xc8, 24};
constexpr std::uint32_t change_miss = 1;
} // namespace flow_table

namespace flow_group {
constexpr Field type{0x8c, 4};
constexpr Field number{0xc0, 32, "group"};
constexpr Field first{0xe0, 32, "first"};
constexpr Field last{0x120, 32, "last"};
constexpr Field enabled_criteria{0x1f8, 8};
constexpr std::uint32_t criteria = 0x200;
} // namespace flow_group

namespace flow_entry {
constexpr Field ignores_level{0xc0, 1};
constexpr Field changes{0xd8, 8};
constexpr Field index{0x100, 32, "index"};
constexpr Field group{0x220, 32, "group"};
constexpr Field tag{0x248, 24};
constexpr Field action{0x270, 16, "action"};
constexpr Field extended_destinations{0x280, 1};
constexpr Field destination_count{0x288, 24};
constexpr Field counter_count{0x2a8, 24};
constexpr std::uint32_t values = 0x400;
constexpr std::uint32_t destinations = 0x1a00;
constexpr std::uint32_t destination_bytes = 8;
constexpr std::uint32_t drop = 2;
constexpr std::uint32_t forward = 4;
constexpr std::uint32_t to_table = 1;
constexpr std::uint32_t to_interface = 2;
constexpr std::uint32_t change_action = 1U << 0;
constexpr std::uint32_t change_tag = 1U << 1;
constexpr std::uint32_t change_destinations = 1U << 2;
constexpr std::uint32_t change_counters = 1U << 3;
} // namespace flow_entry

void require_receive_table(const Message& message) {
    require_own_vport(message);
    message.require_zero(flow_table::type, "flow tables but those of the NIC's receive side");
}

} // namespace

void FlowTables::declare(CommandTable& table) {
    const auto by = [this](auto handler) { return std::bind_front(handler, this); };
    table.add({0x92f, "SET_FLOW_TABLE_ROOT", 64, 16, by(&FlowTables::set_root)});
    table.add({0x930, "CREATE_FLOW_TABLE", 64, 16, by(&FlowTables::create_table)});
    table.add({0x931, "DESTROY_FLOW_TABLE", 64, 16, by(&FlowTables::destroy_table)});
    table.add({0x933, "CREATE_FLOW_GROUP", 1024, 16, by(&FlowTables::create_group)});
    table.add({0x934, "DESTROY_FLOW_GROUP", 64, 16, by(&FlowTables::destroy_group)});
    table.add({0x936, "SET_FLOW_TABLE_ENTRY", flow_entry::destinations / 8, 16, by(&FlowTables::set_entry)});
    table.add({0x938, "DELETE_FLOW_TABLE_ENTRY", 64, 16, by(&FlowTables::delete_entry)});
    table.add({0x93c, "MODIFY_FLOW_TABLE", 64, 16, by(&FlowTables::modify_table)});
    if ((hca_.limits.features & features::raw_packet) == 0) return;
    table.add_capabilities(CapabilityPage::general, [](Bytes page) { mlx5::set(page, {0x1a6, 1}, 1); });
    table.add_capabilities(CapabilityPage::flow_tables, [](Bytes page) {
        mlx5::set(page, {0x0, 2}, 3);                       // nic_rx_multi_path_tirs, and with tables
        mlx5::set(page, {0x200, 1}, 1);                     // ft_support
        mlx5::set(page, {0x203, 4}, 0xf);                   // entries, root and miss tables can be changed
        mlx5::set(page, {0x215, 1}, 1);                     // ignore_flow_level
        mlx5::set(page, {0x222, 6}, log_largest_table);     // log_max_ft_size
        mlx5::set(page, {0x238, 8}, highest_level);         // max_ft_level
        mlx5::set(page, {0x278, 8}, log_most_tables);       // log_max_ft_num
        mlx5::set(page, {0x298, 8}, log_most_destinations); // log_max_destination
        mlx5::set(page, {0x2b8, 8}, log_most_entries);      // log_max_flow
        publish_flow_fields(page, 0x300);
        publish_flow_fields(page, 0x380); // under any mask
    });
}

void FlowTables::clear() {
    groups_.clear();
    tables_.clear();
    entries_ = root_ = 0;
}

void FlowTables::count(Census& census) const {
    census.emplace_back("flow_tables", tables_.size());
    census.emplace_back("flow_groups", groups_.size());
    census.emplace_back("flow_entries", entries_);
}

void FlowTables::steer(ConstBytes frame, const roce::FrameHeaders& headers, QpHandle sender,
                       std::vector<roce::FrameDelivery>& out) {
    const FlowKey key = flow_key_of(frame, headers);
    std::uint32_t tag = 0;
    for (std::uint32_t next = root_; next != 0;) {
        const Table& table = tables_.at(next);
        const auto hit =
            std::ranges::find_if(table.entries, [&](const auto& at) { return at.second.match.matches(key); });
        if (hit == table.entries.end()) {
            next = table.miss_table;
            continue;
        }
        const Entry& entry = hit->second;
        if (entry.tag != 0) tag = entry.tag;
        for (const std::uint32_t tir : entry.to.interfaces) {
            std::optional<roce::FrameDelivery> delivery = interfaces_.deliver(tir, frame, headers, sender);
            if (!delivery || std::ranges::count(out, delivery->qp, &roce::FrameDelivery::qp) != 0) continue;
            delivery->tag = tag;
            out.push_back(*delivery);
        }
        next = entry.to.table;
    }
}

FlowTables::Table& FlowTables::named_table(Message& message) {
    require_receive_table(message);
    return tables_.at(message.get(flow_table::number));
}

FlowTables::Group& FlowTables::named_group(Message& message, Field field) {
    Group& group = groups_.at(message.get(field));
    require(group.table == message.get(flow_table::number), "unknown-handle", "flow table {} has no group {}",
            message.get(flow_table::number), message.get(field));
    return group;
}

void FlowTables::check_level(std::uint32_t level, std::uint32_t next) {
    require(tables_.at(next).level > level, "command-field",
            "a flow table of level {} cannot lead to table {}, whose level is {}", level, next, tables_.at(next).level);
}

// No action changes a frame, so one that came back to a table would go round for ever.
void FlowTables::check_no_loop(std::uint32_t from, std::uint32_t next) {
    std::bitset<std::size_t{1} << log_most_tables> seen;
    for (std::vector<std::uint32_t> pending{next}; !pending.empty();) {
        const std::uint32_t number = pending.back();
        pending.pop_back();
        require(number != from, "command-field", "flow table {} leads back to table {}", next, from);
        if (number == 0 || seen[number]) continue;
        seen.set(number);
        const Table& table = tables_.at(number);
        pending.push_back(table.miss_table);
        for (const auto& [index, entry] : table.entries) pending.push_back(entry.to.table);
    }
}

std::uint32_t FlowTables::read_miss_table(Message& message, std::uint32_t level) {
    const std::uint32_t action = message.get(flow_table::miss_action);
    require(action <= 1, "feature-not-offered", "this adapter does not offer the miss action {}", action);
    if (action == 0) return 0;
    check_level(level, message.get(flow_table::miss_table));
    return message.get(flow_table::miss_table);
}

FlowTables::Destinations FlowTables::read_destinations(Message& message, std::uint32_t level) {
    using namespace flow_entry;
    const std::uint32_t wanted = message.get(action);
    require(wanted == drop || wanted == forward, "feature-not-offered",
            "an entry can forward or drop; this one has the actions {:#x}", wanted);
    const std::uint32_t count = message.get(destination_count);
    require((count != 0) == (wanted == forward), "command-field", "an entry that {} cannot have {} destinations",
            wanted == forward ? "forwards" : "drops", count);
    device::require_at_most(count, 1U << log_most_destinations, "the number of destinations");
    Destinations to;
    for (ConstBytes rest = message.bytes_at(destinations, std::uint64_t{count} * destination_bytes); !rest.empty();
         rest = rest.subspan(destination_bytes)) {
        const auto number = static_cast<std::uint32_t>(mlx5::get(rest, {8, 24}));
        require(rest[0] == to_interface || (rest[0] == to_table && to.table == 0), "feature-not-offered",
                "an entry leads to TIRs and to one flow table at most; this destination is of type {}", rest[0]);
        if (rest[0] == to_table) {
            if (message.get<bool>(ignores_level))
                tables_.at(number);
            else
                check_level(level, number);
            check_no_loop(message.get(flow_table::number), number);
            to.table = number;
        } else {
            interfaces_.check(number);
            to.interfaces.push_back(number);
        }
    }
    return to;
}

void FlowTables::count_table(std::uint32_t table, int change) {
    if (table != 0) tables_.at(table).users += change;
}

void FlowTables::count_uses(const Entry& entry, int change) {
    entries_ += change;
    groups_.at(entry.group).users += change;
    count_table(entry.to.table, change);
    for (const std::uint32_t tir : entry.to.interfaces) interfaces_.count_user(tir, change);
}

void FlowTables::create_table(Message& message) {
    require_receive_table(message);
    message.require_zero(flow_table::modifier, "link aggregation");
    message.require_zero(flow_table::special_uses, "tunnels, termination tables or tables that software owns");
    const std::uint32_t level = message.get(flow_table::level);
    const std::uint32_t log_size = message.get(flow_table::log_size);
    device::require_at_most(log_size, log_largest_table, "the logarithm of the flow table's size");
    const std::uint32_t miss_table = read_miss_table(message, level);
    set_control(hca_, &roce::PortControls::steering, this);
    message.set(flow_table::created, tables_.add({level, 1U << log_size, miss_table}));
    count_table(miss_table, +1);
}

void FlowTables::modify_table(Message& message) {
    Table& table = named_table(message);
    const std::uint32_t changes = message.get(flow_table::changes);
    require_known_bits(changes, flow_table::change_miss, "a flow table's changes");
    if (changes == 0) return;
    const std::uint32_t miss_table = read_miss_table(message, table.level);
    check_no_loop(message.get(flow_table::number), miss_table);
    count_table(std::exchange(table.miss_table, miss_table), -1);
    count_table(table.miss_table, +1);
}

void FlowTables::destroy_table(Message& message) {
    require_receive_table(message);
    const std::uint32_t number = message.get(flow_table::number);
    count_table(tables_.remove(number).miss_table, -1);
    if (root_ == number) root_ = 0;
}

void FlowTables::set_root(Message& message) {
    require_receive_table(message);
    message.require_zero(flow_table::underlay_qp, "IPoIB");
    const bool disconnects = message.get<bool>(flow_table::modifier);
    if (!disconnects) named_table(message);
    root_ = disconnects ? 0 : message.get(flow_table::number);
}

void FlowTables::create_group(Message& message) {
    Table& table = named_table(message);
    message.require_zero(flow_group::type, "hashed flow groups");
    const Group group{message.get(flow_table::number), message.get(flow_group::first), message.get(flow_group::last),
                      flow_mask_of(message.bytes_at(flow_group::criteria, match_parameter_bytes),
                                   message.get(flow_group::enabled_criteria))};
    require(group.first <= group.last && group.last < table.size, "command-field",
            "a flow table of {} entries has no range from {} to {}", table.size, group.first, group.last);
    const auto neighbour = table.ranges.lower_bound(group.first);
    require(neighbour == table.ranges.end() || neighbour->second > group.last, "command-field",
            "another group has some of the entries from {} to {}", group.first, group.last);
    message.set(flow_table::created, groups_.add(group));
    table.ranges.emplace(group.last, group.first);
    ++table.users;
}

void FlowTables::destroy_group(Message& message) {
    Table& table = named_table(message);
    named_group(message, flow_group::number);
    table.ranges.erase(groups_.remove(message.get(flow_group::number)).last);
    --table.users;
}

void FlowTables::set_entry(Message& message) {
    using namespace flow_entry;
    Table& table = named_table(message);
    const Group& owner = named_group(message, group);
    message.require_zero(extended_destinations, "extended destinations");
    message.require_zero(counter_count, "flow counters");
    const std::uint32_t at = message.get(index);
    require(at >= owner.first && at <= owner.last, "command-field", "the group has the entries from {} to {}, not {}",
            owner.first, owner.last, at);
    Entry entry{message.get(group), FlowMatch(owner.mask, message.bytes_at(values, match_parameter_bytes)),
                message.get(tag), read_destinations(message, table.level)};

    const auto former = table.entries.find(at);
    if (message.get<bool>(flow_table::modifier)) {
        require(former != table.entries.end(), "unknown-handle", "the flow table has no entry {}", at);
        const std::uint32_t changed = message.get(changes);
        require_known_bits(changed, change_action | change_tag | change_destinations | change_counters,
                           "an entry's changes");
        entry.match = former->second.match;
        if ((changed & change_tag) == 0) entry.tag = former->second.tag;
        if ((changed & (change_action | change_destinations)) == 0) entry.to = former->second.to;
        count_uses(former->second, -1);
    } else {
        require(former == table.entries.end(), "command-field", "the flow table has an entry {} already", at);
        if (entries_ >> log_most_entries != 0)
            refuse(Error::no_resources, "resource-limit", "the flow tables hold the published {} entries", entries_);
    }
    count_uses(entry, +1);
    table.entries.insert_or_assign(at, std::move(entry));
}

void FlowTables::delete_entry(Message& message) {
    Table& table = named_table(message);
    const auto gone = table.entries.extract(message.get(flow_entry::index));
    require(!gone.empty(), "unknown-handle", "the flow table has no entry {}", message.get(flow_entry::index));
    count_uses(gone.mapped(), -1);
}

} // namespace rnicsim::interfaces::hca::ethernet
