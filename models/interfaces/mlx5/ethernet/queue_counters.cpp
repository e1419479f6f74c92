#include <rnicsim/interfaces/mlx5/ethernet/queue_counters.hpp>

#include <rnicsim/abi/mlx5_commands.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

constexpr std::uint32_t out_of_buffer_offset = 0x180;

/// Where the answer has each counter, in 32 bits.
constexpr auto queue_counter_offsets = std::to_array<std::pair<std::uint32_t, std::uint64_t roce::Counters::*>>({
    {0x80, &roce::Counters::rx_write_requests},
    {0xc0, &roce::Counters::rx_read_requests},
    {0x100, &roce::Counters::rx_atomic_requests},
    {out_of_buffer_offset, &roce::Counters::out_of_buffer},
    {0x1c0, &roce::Counters::out_of_sequence},
    {0x200, &roce::Counters::duplicate_request},
    {0x240, &roce::Counters::rnr_nak_retry_err},
    {0x280, &roce::Counters::packet_seq_err},
    {0x2c0, &roce::Counters::implied_nak_seq_err},
    {0x300, &roce::Counters::local_ack_timeout_err},
    {0x3c0, &roce::Counters::resp_local_length_error},
    {0x480, &roce::Counters::resp_cqe_error},
    {0x4a0, &roce::Counters::req_cqe_error},
    {0x500, &roce::Counters::req_remote_invalid_request},
    {0x540, &roce::Counters::req_remote_access_errors},
    {0x560, &roce::Counters::resp_remote_access_errors},
    {0x5a0, &roce::Counters::req_transport_retries_exceeded},
    {0x5e0, &roce::Counters::resp_cqe_flush_error},
    {0x600, &roce::Counters::req_cqe_flush_error},
});

} // namespace

void QueueCounters::declare(CommandTable& table) {
    static constexpr Field number{0x58, 8, "set"};
    table.add({0x771, "ALLOC_Q_COUNTER", 16, 16, [this](Message& message) {
                   // The transport counts for the whole port. The driver names a user only for the set of chosen QPs.
                   message.require_zero(mlx5::header::uid, "counters for single QPs");
                   message.set(number, sets_.add({roce_counters()}));
               }});
    table.add({0x772, "DEALLOC_Q_COUNTER", 16, 16, [this](Message& message) {
                   sets_.remove(message.get(number));
                   hca_.routes.qp_counter_sets.reset(message.get(number));
               }});
    table.add({0x773, "QUERY_Q_COUNTER", 32, 256, std::bind_front(&QueueCounters::query, this)});
    table.add_capabilities(CapabilityPage::general, [](Bytes page) {
        mlx5::set(page, {0x180, 1}, 1);    // out_of_seq_cnt
        mlx5::set(page, {0x182, 1}, 1);    // retransmission_q_counters
        mlx5::set(page, {0x186, 10}, 255); // max_qp_cnt
        mlx5::set(page, {0x1b1, 1}, 1);    // enhanced_error_q_counters
    });
}

roce::Counters QueueCounters::roce_counters() const {
    roce::Counters counters = frame_port(hca_).port_counters();
    counters.out_of_buffer -= frame_port(hca_).frame_counters().missed;
    return counters;
}

void QueueCounters::query(Message& message) {
    const std::uint32_t number = message.get({0xf8, 8, "set"});
    Set& set = sets_.at(number);
    const roce::Counters now = roce_counters();
    for (const auto& [offset, counter] : queue_counter_offsets) {
        const std::uint64_t of_qps = hca_.routes.qp_counter_sets[number] ? now.*counter - set.at_start.*counter : 0;
        message.set({offset, 32}, of_qps + (offset == out_of_buffer_offset ? set.misses : 0));
    }
    if (message.get<bool>({0xc0, 1})) set = {now, 0, set.users};
}

} // namespace rnicsim::interfaces::hca::ethernet
