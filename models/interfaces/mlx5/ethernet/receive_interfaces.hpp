#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/frame_queues.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/receive_hash.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The receive interfaces (TIRs), at which flow tables end, and the tables of RQs (RQTs) behind them.
class ReceiveInterfaces final : public CommandSet {
public:
    ReceiveInterfaces(TransportDomains& domains, FrameQueues& queues) : domains_(domains), queues_(queues) {}

    void declare(CommandTable& table) override;
    void clear() override;
    void count(Census& census) const override;

    /// Refuses a TIR that does not exist.
    void check(std::uint32_t tir) { interfaces_.at(tir); }
    void count_user(std::uint32_t tir, int change) { interfaces_.at(tir).users += change; }
    /// Where the TIR puts the frame, unless it keeps it from its own sender.
    std::optional<roce::FrameDelivery> deliver(std::uint32_t tir, ConstBytes frame, const roce::FrameHeaders& headers,
                                               QpHandle sender);

private:
    static constexpr std::uint32_t log_most_interfaces = 16;
    static constexpr std::uint32_t log_most_tables = 12;
    static constexpr std::uint32_t log_longest_table = 11;

    struct QueueTable {
        std::uint32_t capacity = 0;
        std::vector<std::uint32_t> queues;
        std::uint32_t users = 0;
    };
    struct Interface {
        bool is_direct = false;
        std::uint32_t target = 0; ///< an RQ, or else an RQT
        std::uint32_t domain = 0;
        std::uint32_t own_frames = 0; ///< which of its domain's it takes
        ReceiveHash hash;
        std::uint32_t users = 0;
    };

    std::vector<std::uint32_t> read_queues(Message& message, std::uint32_t capacity);
    void count_queues(const std::vector<std::uint32_t>& queues, int change);
    void create_table(Message& message);
    void modify_table(Message& message);
    std::uint32_t& users_of_target(const Interface& tir);
    void create_interface(Message& message);
    void modify_interface(Message& message);
    void destroy_interface(Message& message);

    TransportDomains& domains_;
    FrameQueues& queues_;
    Objects<QueueTable> tables_{"RQT", log_most_tables};
    Objects<Interface> interfaces_{"TIR", log_most_interfaces};
};

} // namespace rnicsim::interfaces::hca::ethernet
