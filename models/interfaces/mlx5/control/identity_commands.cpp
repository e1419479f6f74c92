#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>
#include <rnicsim/interfaces/mlx5/control/event_queues.hpp>

namespace rnicsim::interfaces::hca {
namespace {

using Offers = std::initializer_list<std::pair<Field, std::uint64_t>>;

void publish(Bytes page, Offers offers) {
    for (const auto& [field, value] : offers) mlx5::set(page, field, value);
}

ConstBytes bytes_of_text(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

class IdentityCommands final : public CommandSet {
public:
    explicit IdentityCommands(const Hca& hca) : limits_(hca.limits) { clear(); }

    void declare(CommandTable& table) override {
        table.add({0x101, "QUERY_ADAPTER", 16, 272, &IdentityCommands::query_adapter});
        table.add_register({0x6001, "NODE_DESC", sizeof description_,
                            [this](Message& data) { data.set_bytes(0, description_); },
                            [this](Message& data) { std::ranges::copy(data.input, description_.begin()); }});
        table.add_register({.id = 0x7004, .name = "HOST_ENDIANNESS", .size = 16, .write = [](Message& data) {
                                data.require_zero({0, 1}, "atomics for a big-endian host");
                            }});
        table.add_capabilities(CapabilityPage::general, [this](Bytes page) { offer_general(page); });
        table.add_capabilities(CapabilityPage::atomic, [](Bytes page) {
            publish(page, {{{0x40, 2, "atomic_req_8B_endianness_mode"}, 1}, // the host's
                           {{0x90, 16, "atomic_operations"}, 3},
                           {{0xb0, 16, "atomic_size_qp"}, 8}});
        });
        table.add_capabilities(CapabilityPage::roce, [this](Bytes page) {
            publish(page, {{{0x8c, 4, "l3_type"}, 6},      // IPv4 and IPv6
                           {{0x98, 8, "roce_version"}, 4}, // RoCEv2
                           {{0xb0, 16, "r_roce_dest_udp_port"}, 4791},
                           {{0xc0, 16, "r_roce_max_src_udp_port"}, 0xffff},
                           {{0xd0, 16, "r_roce_min_src_udp_port"}, 0xc000},
                           {{0xf0, 16, "roce_address_table_size"}, limits_.gid_table_size}});
        });
    }

    void clear() override {
        description_ = {};
        std::ranges::copy(bytes_of_text("rnicsim"), description_.begin());
    }

private:
    static void query_adapter(Message& message) {
        message.set({0x148, 24, "ieee_vendor_id"}, 0x0002c9);
        message.set({0x170, 16}, mlx5::vendor_id);
        message.set_bytes(0x800, bytes_of_text("RNICSIM"));
    }

    void offer_general(Bytes page) const {
        const std::uint32_t log_requests = floor_log2(limits_.max_queue_requests);
        const auto offers = [this](std::uint32_t feature) { return (limits_.features & feature) != 0 ? 1U : 0U; };
        publish(page, {{{0x080, 8, "log_max_srq_sz"}, log_requests},
                       {{0x088, 8, "log_max_qp_sz"}, log_requests},
                       {log_max_qp, floor_log2(limits_.max_qps)},
                       {{0x0ab, 5, "log_max_srq"}, floor_log2(limits_.max_srqs)},
                       {{0x0c8, 8, "log_max_cq_sz"}, floor_log2(limits_.max_cq_entries)},
                       {{0x0db, 5, "log_max_cq"}, floor_log2(limits_.max_cqs)},
                       {{0x0e0, 8, "log_max_eq_sz"}, log_most_eq_entries},
                       {{0x0ea, 6, "log_max_mkey"}, floor_log2(limits_.max_mrs)},
                       {{0x0fb, 1, "fast_teardown"}, 1},
                       {{0x0fc, 4, "log_max_eq"}, floor_log2(EventQueues::most_eqs)},
                       {{0x109, 7, "log_max_mrw_sz"}, floor_log2(limits_.max_mr_size)},
                       {{0x118, 1, "umr_extended_translation_offset"}, 1},
                       {{0x11a, 6, "log_max_klm_list_size"}, 16},
                       {{0x14a, 6, "log_max_ra_req_qp"}, floor_log2(limits_.max_reads)},
                       {{0x15a, 6, "log_max_ra_res_qp"}, floor_log2(limits_.max_reads)},
                       {{0x1ab, 5, "local_ca_ack_delay"}, 16},
                       {{0x1b6, 2, "port_type"}, 1}, // Ethernet
                       {{0x1b8, 8, "num_ports"}, 1},
                       {{0x1c3, 5, "log_max_msg"}, 30},
                       {{0x1e0, 16, "stat_rate_support"}, 0xffff},
                       {{0x1fc, 4, "cqe_version"}, 1},
                       {{0x207, 1, "umr_modify_entity_size_disabled"}, 1 - offers(features::reregistration)},
                       {{0x209, 1, "umr_indirect_mkey_disabled"}, 1},
                       {{0x21d, 1, "roce"}, 1},
                       {{0x21e, 1, "atomic"}, offers(features::atomics)},
                       {{0x220, 1, "cq_oi"}, 1},
                       {{0x221, 1, "cq_resize"}, 1},
                       {{0x222, 1, "cq_moderation"}, 1},
                       {{0x23c, 4, "xrc, ud, uc, rc"}, 0xf},
                       {{0x258, 8, "log_pg_sz"}, 12},
                       {{0x260, 1, "bf"}, 1},
                       {{0x26b, 5, "log_bf_reg_size"}, floor_log2(mlx5::uar::register_size)},
                       {{0x290, 16, "max_wqe_sz_sq"}, mlx5::max_send_size},
                       {{0x2b0, 16, "max_wqe_sz_rq"}, mlx5::max_receive_size},
                       {{0x2e7, 25, "max_qp_mcg"}, limits_.max_group_members},
                       {{0x318, 8, "log_max_mcg"}, floor_log2(std::max(limits_.max_multicast_groups, 1U))},
                       {{0x32b, 5, "log_max_pd"}, floor_log2(limits_.max_pds)},
                       {{0x33b, 5, "log_max_xrcd"}, floor_log2(limits_.max_pds)},
                       {{0x383, 5, "log_max_rmp"}, floor_log2(limits_.max_srqs)},
                       {{0x4c0, 32, "device_frequency_mhz"}, 1us / mlx5::clock_period},
                       {{0x4e0, 32, "device_frequency_khz"}, 1ms / mlx5::clock_period}});
    }

    const Capabilities limits_;
    std::array<std::uint8_t, 64> description_{};
};

} // namespace

std::unique_ptr<CommandSet> make_identity_commands(Hca& hca) { return std::make_unique<IdentityCommands>(hca); }

} // namespace rnicsim::interfaces::hca
