#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/queue_counters.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/transport_domains.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The send and receive queues of frames (SQs and RQs). Each is a raw packet QP with one ring, and has its number.
class FrameQueues final : public CommandSet {
public:
    using Kind = Routes::QueueKind;
    enum class State : std::uint8_t { reset, ready, error = 3 };
    struct Queue {
        Kind kind{};
        QpHandle qp{};
        State commanded = State::reset;          ///< it may have failed since
        std::array<std::uint8_t, 240> context{}; ///< as it was given, for queries
        std::optional<PdHandle> own_pd{};
        std::uint32_t send_interface = 0; ///< an SQ's TIS, or 0
        std::uint32_t counter_set = 0;    ///< an RQ's, like the next
        bool strips_vlan = false;
        std::uint32_t users = 0;
    };

    FrameQueues(Hca& hca, TransportDomains& domains, QueueCounters& counters);

    void declare(CommandTable& table) override;
    void clear() override { queues_.clear(); }

    /// Refuses one that does not exist.
    Queue& receive_queue(std::uint32_t number) { return at(Kind::rq, number); }
    /// The transport domain that the QP sends in; empty if it is no SQ with a TIS.
    std::optional<std::uint32_t> domain_of(QpHandle sender);
    void count_miss(QpHandle receiver);

private:
    Queue& at(Kind kind, std::uint32_t number);
    Queue* find(QpHandle qp);
    State state_of(const Queue& queue) const;

    void create_send_queue(Message& message);
    void create_receive_queue(Message& message);
    /// Completes `command` from the fields that both kinds have.
    void create(Message& message, Queue queue, command::CreateQp command, std::uint32_t uar);
    void modify(Kind kind, Message& message);
    void move(Queue& queue, State to);
    void apply_priority(const Queue& queue);
    void query(Kind kind, Message& message);
    void destroy(Kind kind, Message& message);

    Hca& hca_;
    TransportDomains& domains_;
    QueueCounters& counters_;
    std::unordered_map<QpNumber, Queue> queues_;
};

} // namespace rnicsim::interfaces::hca::ethernet
