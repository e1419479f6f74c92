#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/flow_match.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/receive_interfaces.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The NIC's receive flow tables. A frame starts at the root, and the matching entry with the lowest index takes it.
/// An entry leads to one table at most, and no table back to itself, so every walk is short.
class FlowTables final : public CommandSet, private roce::FrameSteering {
public:
    FlowTables(Hca& hca, FrameQueues& queues, ReceiveInterfaces& interfaces)
        : hca_(hca), queues_(queues), interfaces_(interfaces) {}

    void declare(CommandTable& table) override;
    void clear() override;
    void count(Census& census) const override;

private:
    static constexpr std::uint32_t log_most_tables = 10;
    static constexpr std::uint32_t log_most_groups = 12;
    static constexpr std::uint32_t log_most_entries = 14; ///< in all tables together
    static constexpr std::uint32_t log_largest_table = 16;
    static constexpr std::uint32_t log_most_destinations = 6;
    static constexpr std::uint32_t highest_level = 255;

    /// An entry without any drops its frames.
    struct Destinations {
        std::vector<std::uint32_t> interfaces;
        std::uint32_t table = 0; ///< 0 for none
    };
    struct Entry {
        std::uint32_t group = 0;
        FlowMatch match;
        std::uint32_t tag = 0;
        Destinations to;
    };
    struct Table {
        std::uint32_t level = 0;
        std::uint32_t size = 0;
        std::uint32_t miss_table = 0;                  ///< 0 drops what no entry takes
        std::map<std::uint32_t, std::uint32_t> ranges; ///< each group's last index, and its first
        std::map<std::uint32_t, Entry> entries;
        std::uint32_t users = 0; ///< its groups, and what leads to it
    };
    struct Group {
        std::uint32_t table = 0;
        std::uint32_t first = 0;
        std::uint32_t last = 0;
        FlowKey mask{};
        std::uint32_t users = 0;
    };

    void steer(ConstBytes frame, const roce::FrameHeaders& headers, QpHandle sender,
               std::vector<roce::FrameDelivery>& out) override;
    void count_miss(QpHandle qp) override { queues_.count_miss(qp); }

    Table& named_table(Message& message);
    Group& named_group(Message& message, Field field);
    void check_level(std::uint32_t level, std::uint32_t next);
    void check_no_loop(std::uint32_t from, std::uint32_t next);
    std::uint32_t read_miss_table(Message& message, std::uint32_t level);
    Destinations read_destinations(Message& message, std::uint32_t level);
    void count_table(std::uint32_t table, int change);
    void count_uses(const Entry& entry, int change);

    void create_table(Message& message);
    void modify_table(Message& message);
    void destroy_table(Message& message);
    void set_root(Message& message);
    void create_group(Message& message);
    void destroy_group(Message& message);
    void set_entry(Message& message);
    void delete_entry(Message& message);

    Hca& hca_;
    FrameQueues& queues_;
    ReceiveInterfaces& interfaces_;
    Objects<Table> tables_{"flow table", log_most_tables};
    Objects<Group> groups_{"flow group", log_most_groups};
    std::size_t entries_ = 0;
    std::uint32_t root_ = 0;
};

} // namespace rnicsim::interfaces::hca::ethernet
