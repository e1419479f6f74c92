#include <rnicsim/abi/mlx5_commands.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/interfaces/mlx5/control/command_sets.hpp>

namespace rnicsim::interfaces::hca {
namespace {

namespace rmpc = mlx5::rmpc;
namespace xrc_srqc = mlx5::xrc_srqc;

/// The fields that the two kinds of SRQ have in common, though in other places.
struct SrqLayout {
    bool for_xrc;
    Field number, pd, log_size, log_stride, log_page_size, page_offset, record, limit;
    std::uint32_t least_log_stride;
};

constexpr SrqLayout rmp_layout{
    false,        rmpc::number, rmpc::pd, rmpc::log_size, rmpc::log_stride, rmpc::log_page_size, rmpc::page_offset,
    rmpc::record, rmpc::limit,  0};
constexpr SrqLayout xrc_layout{true,
                               xrc_srqc::number,
                               xrc_srqc::pd,
                               xrc_srqc::log_size,
                               xrc_srqc::log_stride,
                               xrc_srqc::log_page_size,
                               xrc_srqc::page_offset,
                               xrc_srqc::record,
                               xrc_srqc::limit,
                               4};

class SrqCommands final : public CommandSet {
public:
    explicit SrqCommands(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override {
        constexpr std::uint32_t with_context = mlx5::header::creation_size;
        const auto of = [this](const SrqLayout& layout, auto member) {
            return Handler([this, &layout, member](Message& message) { (this->*member)(message, layout); });
        };
        table.add({0x90c, "CREATE_RMP", with_context, 16, of(rmp_layout, &SrqCommands::create)});
        table.add({0x90d, "MODIFY_RMP", with_context, 16, of(rmp_layout, &SrqCommands::arm)});
        table.add({0x90e, "DESTROY_RMP", 16, 16, of(rmp_layout, &SrqCommands::destroy)});
        table.add({0x90f, "QUERY_RMP", 16, with_context, of(rmp_layout, &SrqCommands::query)});
        table.add({0x705, "CREATE_XRC_SRQ", with_context, 16, of(xrc_layout, &SrqCommands::create)});
        table.add({0x706, "DESTROY_XRC_SRQ", 16, 16, of(xrc_layout, &SrqCommands::destroy)});
        table.add({0x707, "QUERY_XRC_SRQ", 16, with_context, of(xrc_layout, &SrqCommands::query)});
        table.add({0x708, "ARM_XRC_SRQ", 16, 16, of(xrc_layout, &SrqCommands::arm)});
    }

    void clear() override { srqs_.clear(); }

private:
    void create(Message& message, const SrqLayout& layout) {
        const std::uint32_t slots = 1U << message.get(layout.log_size);
        const std::uint32_t limit = message.get(layout.limit);
        device::require_at_most(slots, hca_.limits.max_queue_requests, "the SRQ's size", "queue_requests");
        require(limit <= slots, "command-field", "the limit of {} is above the SRQ's size, {}", limit, slots);
        command::CreateSrq srq{.ring = {.record = message.get<BusAddress>(layout.record),
                                        .slots = slots,
                                        .stride = 1U << (message.get(layout.log_stride) + layout.least_log_stride)},
                               .pd = hca_.pd(message.get(layout.pd)),
                               .attributes = {slots, hca_.limits.max_sges}};
        if (layout.for_xrc) {
            srq.xrc_domain = hca_.xrcd(message.get(xrc_srqc::xrcd));
            srq.cq = message.get<CqHandle>(xrc_srqc::cq);
            srq.user_index = message.get(xrc_srqc::user_index);
        } else {
            message.require_zero(rmpc::wq_type, "SRQs that are not linked lists");
        }
        QueueBuffer buffer = queue_buffer(message, mlx5::header::page_list, message.get(layout.log_page_size),
                                          message.get(layout.page_offset), std::uint64_t{slots} * srq.ring.stride);
        srq.ring.offset = buffer.offset;

        const SrqHandle handle{hca_.execute(srq, {std::move(buffer.pages)}).handle};
        srqs_[handle] = srq;
        hca_.execute(command::ModifySrq{.srq = handle, .limit = limit});
        message.set(layout.number, raw(handle));
    }

    void arm(Message& message, const SrqLayout& layout) {
        const SrqHandle srq = handle_in(message, layout);
        if (!layout.for_xrc && message.get(rmpc::changes_limit) == 0) return;
        hca_.execute(
            command::ModifySrq{.srq = srq, .limit = message.get(layout.for_xrc ? xrc_srqc::new_limit : rmpc::limit)});
    }

    void query(Message& message, const SrqLayout& layout) {
        constexpr std::uint32_t ready = 1;
        const SrqHandle handle = handle_in(message, layout);
        const command::CreateSrq& srq = srqs_.at(handle);
        if (!layout.for_xrc) message.set(rmpc::state, ready);
        message.set(layout.pd, raw(srq.pd));
        message.set(layout.log_size, floor_log2(srq.ring.slots));
        message.set(layout.log_stride, floor_log2(srq.ring.stride) - layout.least_log_stride);
        message.set(layout.record, raw(srq.ring.record));
        message.set(layout.limit, hca_.execute(command::QuerySrq{handle}).srq.limit);
    }

    void destroy(Message& message, const SrqLayout& layout) {
        const SrqHandle srq = handle_in(message, layout);
        hca_.execute(command::DestroySrq{srq});
        srqs_.erase(srq);
    }

    SrqHandle handle_in(Message& message, const SrqLayout& layout) const {
        const auto handle = message.get<SrqHandle>(layout.number);
        const auto srq = srqs_.find(handle);
        require(srq != srqs_.end() && (srq->second.xrc_domain != PdHandle{}) == layout.for_xrc, "unknown-handle",
                "there is no {} {}", layout.for_xrc ? "XRC SRQ" : "RMP", raw(handle));
        return handle;
    }

    Hca& hca_;
    std::unordered_map<SrqHandle, command::CreateSrq> srqs_;
};

} // namespace

std::unique_ptr<CommandSet> make_srq_commands(Hca& hca) { return std::make_unique<SrqCommands>(hca); }

} // namespace rnicsim::interfaces::hca
