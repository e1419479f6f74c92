/// The kernel's side of rdma-core's mlx5 provider.
#include <rnicsim/exec/providers/provider.hpp>

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/exec/providers/pushed_stores.hpp>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <sys/mman.h>

namespace rnicsim::exec {
namespace {

/// Hands out a context's BlueFlame registers: each of the low-latency ones to one QP, then the least used of the
/// others. Register 0, which the provider never pushes through, is the last resort.
class BlueFlameRegisters {
public:
    static constexpr std::uint32_t per_page = 2;

    BlueFlameRegisters(std::uint32_t total, std::uint32_t low_latency)
        : users_(total), first_private_(total - low_latency) {}

    std::uint32_t pages() const { return users_.size() / per_page; }

    /// The share lasts as long as the pointer. The provider's index counts four registers to a page.
    std::shared_ptr<std::uint32_t> take() {
        const auto fewer_users = [](const auto& a, const auto& b) { return a.use_count() < b.use_count(); };
        const auto first_private = users_.begin() + first_private_;
        auto chosen = std::find_if(first_private, users_.end(), [](const auto& user) { return user.expired(); });
        if (chosen == users_.end()) {
            chosen =
                first_private_ > 1 ? std::min_element(users_.begin() + 1, first_private, fewer_users) : users_.begin();
        }
        auto share = chosen->lock();
        const auto number = static_cast<std::uint32_t>(chosen - users_.begin());
        if (!share) *chosen = share = std::make_shared<std::uint32_t>(number / per_page * 4 + number % per_page);
        return share;
    }

private:
    std::vector<std::weak_ptr<std::uint32_t>> users_;
    std::uint32_t first_private_;
};

/// Where a CQ lies in the program. It keeps its doorbell record through a resize.
struct UserCq {
    std::uint64_t entries = 0;
    std::uint64_t record = 0;
    std::uint32_t slots = 0;
    std::uint32_t stride = 0;
    std::uint32_t options = 0;
};

/// The provider moves these into a resized CQ, so they must fit.
std::uint32_t unpolled_entries(const UserCq& cq, const Process& process) {
    mlx5::Big32 consumed;
    std::vector<std::uint8_t> ring(std::size_t{cq.slots} * cq.stride);
    require(process.copy_from(cq.record, writable_bytes_of(consumed)) && process.copy_from(cq.entries, ring), EFAULT);
    std::uint32_t count = 0;
    for (std::uint64_t index = consumed; index < std::uint64_t{consumed} + cq.slots; ++index) {
        const auto entry =
            load<mlx5::CompletionEntry>(&ring[(index % cq.slots + 1) * cq.stride - sizeof(mlx5::CompletionEntry)]);
        if (entry.belongs_to_software(index, cq.slots)) ++count;
    }
    return count;
}

class Mlx5Provider : public Provider {
public:
    explicit Mlx5Provider(const Capabilities& capabilities) : capabilities_(capabilities) {}

    void plan(command::CreateContext& command, UserData& udata) override {
        const auto input = udata.take<mlx5_ib_alloc_ucontext_req_v2>(sizeof(mlx5_ib_alloc_ucontext_req));
        require(input.flags == 0 && input.comp_mask == 0 && input.max_cqe_version >= 1, EOPNOTSUPP);
        require(input.total_num_bfregs <= capabilities_.max_contexts * BlueFlameRegisters::per_page, ENOMEM);
        const auto total = static_cast<std::uint32_t>(round_up(input.total_num_bfregs, BlueFlameRegisters::per_page));
        require(input.num_low_latency_bfregs < total);
        registers_ = {total, input.num_low_latency_bfregs};
        command.pages = registers_.pages() + thread_domain_pages;
    }

    std::uint32_t cq_options(std::uint32_t flags) const override {
        // Every entry has a time stamp.
        require((flags & ~(IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)) == 0,
                EOPNOTSUPP);
        return (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0 ? mlx5::ignores_overrun : 0;
    }

    void plan(command::CreateCq& command, UserData& udata) override {
        const auto input = udata.take<mlx5_ib_create_cq>(offsetof(mlx5_ib_create_cq, cqe_comp_en));
        require(input.cqe_comp_en == 0 && input.flags == 0, EOPNOTSUPP);
        const std::uint32_t options = command.ring.options;
        command.ring = completion_ring(input.buf_addr, command.ring.slots, input.cqe_size, udata);
        command.ring.record = udata.pin_record(input.db_addr);
        command.ring.options = options;
    }

    void plan(command::ResizeCq& command, UserData& udata) override {
        const auto input = udata.take<mlx5_ib_resize_cq>();
        const UserCq& cq = cqs_.at(command.cq);
        require(input.cqe_size == cq.stride && unpolled_entries(cq, udata.process()) <= command.ring.slots);
        command.ring = completion_ring(input.buf_addr, command.ring.slots, input.cqe_size, udata);
        command.ring.record = udata.pin_record(cq.record);
        command.ring.options = cq.options;
    }

    void plan(command::CreateSrq& command, UserData& udata) override {
        const auto input = udata.take<mlx5_ib_create_srq>(offsetof(mlx5_ib_create_srq, reserved0));
        SrqAttributes& size = command.attributes;
        require(size.requests < mlx5::max_ring_slots && size.sges <= mlx5::max_receive_size / mlx5::segment_size);
        const std::uint32_t stride = std::bit_ceil((std::max(size.sges, 1U) + 1) * mlx5::segment_size);
        command.ring = ring(input.buf_addr, std::bit_ceil(size.requests + 1), stride, udata);
        command.ring.record = udata.pin_record(input.db_addr);
        command.user_index = (input.uidx & mlx5::number_mask) | mlx5::qp_options::scatter_receives;
        // The provider asks for spare slots, and for the SGEs that a slot has room for, beyond what it was asked.
        size = {std::min(size.requests, capabilities_.max_queue_requests), std::min(size.sges, capabilities_.max_sges)};
    }

    void plan(command::CreateQp& command, UserData& udata) override {
        constexpr std::uint32_t offered = MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE |
                                          MLX5_QP_FLAG_ALLOW_SCATTER_CQE | MLX5_QP_FLAG_BFREG_INDEX;
        const auto input = udata.take<mlx5_ib_create_qp>(offsetof(mlx5_ib_create_qp, bfreg_index));
        require((input.flags & ~offered) == 0, EOPNOTSUPP);
        require(input.uidx <= mlx5::number_mask && input.rq_wqe_shift < 16);
        command.user_index = input.uidx | scatter_options(input.flags, command);

        const std::uint32_t receive_stride = 1U << input.rq_wqe_shift;
        command.receive_ring = ring(input.buf_addr, input.rq_wqe_count, receive_stride, udata);
        command.receive_ring.record = udata.pin_record(input.db_addr);
        if ((input.flags & MLX5_QP_FLAG_SIGNATURE) != 0) command.receive_ring.options = mlx5::signed_receives;
        const std::uint64_t receive_bytes =
            input.rq_wqe_count == 0 ? 0
                                    : round_up(std::uint64_t{input.rq_wqe_count} * receive_stride, mlx5::block_size);
        const std::uint64_t send_start =
            command.type == QpType::raw_packet ? input.sq_buf_addr : input.buf_addr + receive_bytes;
        command.send_ring = ring(send_start, input.sq_wqe_count, mlx5::block_size, udata);
        command.send_ring.record = command.receive_ring.record;

        // Only a descriptor's own length bounds what it holds.
        QpCapacity& capacity = command.capacity;
        require(capacity.inline_bytes <= capabilities_.max_inline_bytes);
        capacity.send_sges = capacity.receive_sges = capabilities_.max_sges;
        capacity.inline_bytes = capabilities_.max_inline_bytes;

        mlx5_ib_create_qp_resp response{};
        if ((input.flags & MLX5_QP_FLAG_BFREG_INDEX) == 0) {
            const auto share = registers_.take();
            response.bfreg_index = *share;
            udata.memory.shares.push_back(share);
        }
        udata.give(response);
    }

    void plan_work_queue(command::CreateQp& command, UserData& udata) override {
        const auto input = udata.take<mlx5_ib_create_wq>(offsetof(mlx5_ib_create_wq, comp_mask));
        require(input.comp_mask == 0 && (input.flags & ~MLX5_WQ_FLAG_SIGNATURE) == 0, EOPNOTSUPP);
        require(input.user_index <= mlx5::number_mask && input.rq_wqe_shift < 16);
        command.user_index = input.user_index;
        command.receive_ring = ring(input.buf_addr, input.rq_wqe_count, 1U << input.rq_wqe_shift, udata);
        command.receive_ring.record = udata.pin_record(input.db_addr);
        if (input.flags != 0) command.receive_ring.options = mlx5::signed_receives;
        command.capacity.receive_sges = capabilities_.max_sges;
    }

    void plan_rss(FlowTargets& targets, UserData& udata) override {
        static_assert(hash_fields::ipv6_source == MLX5_RX_HASH_SRC_IPV6 &&
                      hash_fields::udp_destination == MLX5_RX_HASH_DST_PORT_UDP);
        const auto input = udata.take<mlx5_ib_create_qp_rss>();
        require(input.rx_hash_function == MLX5_RX_HASH_FUNC_TOEPLITZ && input.rx_hash_fields_mask <= hash_fields::all &&
                    input.flags == 0,
                EOPNOTSUPP);
        require(input.rx_key_len == targets.hash_key.size());
        targets.hashed = input.rx_hash_fields_mask;
        std::copy_n(input.rx_hash_key, targets.hash_key.size(), targets.hash_key.begin());
    }

    void answer(const Command& command, const rnicsim::Reply& reply, UserData& udata) override {
        if (std::holds_alternative<command::CreateContext>(command)) {
            udata.give(describe_context());
        } else if (std::holds_alternative<command::CreatePd>(command)) {
            udata.give(mlx5_ib_alloc_pd_resp{.pdn = reply.handle});
        } else if (const auto* resize = std::get_if<command::ResizeCq>(&command)) {
            cqs_.at(resize->cq).entries = udata.take<mlx5_ib_resize_cq>().buf_addr;
            cqs_.at(resize->cq).slots = resize->ring.slots;
        } else if (const auto* create = std::get_if<command::CreateCq>(&command)) {
            const auto input = udata.take<mlx5_ib_create_cq>(0);
            cqs_[CqHandle{reply.handle}] = {input.buf_addr, input.db_addr, create->ring.slots, create->ring.stride,
                                            create->ring.options};
            udata.give(mlx5_ib_create_cq_resp{.cqn = reply.handle});
        } else if (std::holds_alternative<command::CreateSrq>(command)) {
            udata.give(mlx5_ib_create_srq_resp{.srqn = reply.handle});
        } else if (const auto* address = std::get_if<command::CreateAddress>(&command)) {
            mlx5_ib_create_ah_resp response{.response_length = sizeof response};
            std::ranges::copy(address->vector.destination_mac, response.dmac);
            udata.give(response);
        }
    }

    std::uint32_t spare_cq_slots() const override { return 1; } // for the entry that marks a resize
    QpCapacity granted(const QpCapacity& asked, const command::CreateQp& planned) const override {
        const RingSpec& receives = planned.receive_ring;
        const std::uint32_t sges = receives.stride / mlx5::segment_size - (receives.options & mlx5::signed_receives);
        return {asked.send_requests, receives.slots, asked.send_sges, receives.slots != 0 ? sges : 0,
                asked.inline_bytes};
    }

    void describe_extended(ib_uverbs_ex_query_device_resp& device, UserData& udata) const override {
        device.timestamp_mask = clock_mask;
        device.hca_core_clock = 1ms / mlx5::clock_period;
        mlx5_ib_query_device_resp own{.response_length = sizeof own};
        if (device.max_wq_type_rq != 0) own.rss_caps = {hash_fields::all, MLX5_RX_HASH_FUNC_TOEPLITZ};
        udata.give(own);
    }

    // A fence cannot be trapped. It follows a push's last line, and the first line says how many there are.
    void store(host::Cpu& cpu, std::uint64_t address, ConstBytes data) override {
        const PushedStores::Run& run = pushes_.add(cpu, address, data);
        const bool is_push = run.address % page_size >= mlx5::uar::first_register &&
                             run.address % mlx5::uar::buffer_size == 0 && run.bytes.size() >= mlx5::block_size;
        const std::size_t whole = is_push ? load<mlx5::SendDoorbell>(run.bytes.data()).blocks() * mlx5::block_size : 0;
        if (run.bytes.size() >= whole || whole > mlx5::uar::buffer_size) pushes_.fence(cpu);
    }

    std::uint32_t doorbell_page(const Mapping& mapping) override {
        require(mapping.length == page_size);
        const std::uint64_t code = mapping.offset / page_size;
        const std::uint64_t index = (code & 0xff) | (code >> 16 << 8);
        switch (command_of(mapping)) {
        case MLX5_IB_MMAP_CORE_CLOCK: return 0;
        case MLX5_IB_MMAP_ALLOC_WC: require(index < thread_domain_pages); return registers_.pages() + index;
        case MLX5_IB_MMAP_REGULAR_PAGE:
        case MLX5_IB_MMAP_WC_PAGE:
        case MLX5_IB_MMAP_NC_PAGE: require(index < registers_.pages()); return index;
        default: throw Refusal{EINVAL};
        }
    }

    bool combines(const Mapping& mapping) const override { return command_of(mapping) != MLX5_IB_MMAP_NC_PAGE; }

    // The clock starts with the simulation and never drifts, so what turns it into the time of day never changes.
    std::optional<Result> map(const Mapping& mapping) override {
        if (command_of(mapping) != MLX5_IB_MMAP_CLOCK_INFO) return std::nullopt;
        const Duration simulated = now();
        const std::chrono::nanoseconds time_of_day = std::chrono::system_clock::now().time_since_epoch();
        const mlx5_ib_clock_info clock{.nsec = static_cast<std::uint64_t>(time_of_day.count()),
                                       .cycles = static_cast<std::uint64_t>(simulated / mlx5::clock_period),
                                       .mult = mlx5::clock_period / 1ns,
                                       .mask = clock_mask,
                                       .overflow_period = clock_mask / 2};
        FileDescriptor page(memfd_create("mlx5 clock", MFD_CLOEXEC));
        require(page && ::write(page.get(), &clock, sizeof clock) == sizeof clock, ENOMEM);
        return Result{.descriptor = std::move(page)};
    }

private:
    static constexpr std::uint32_t thread_domain_pages = 4;
    static constexpr std::uint64_t clock_mask = ~0ULL >> 1;

    static std::uint64_t command_of(const Mapping& mapping) { return mapping.offset / page_size >> 8 & 0xff; }

    /// An unsignalled request has no entry to carry its result, so the program must vouch for that.
    static std::uint32_t scatter_options(std::uint32_t flags, const command::CreateQp& qp) {
        if ((flags & MLX5_QP_FLAG_SCATTER_CQE) == 0) return 0;
        const bool responses =
            qp.type == QpType::rc && (qp.signal_all != 0 || (flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE) != 0);
        return mlx5::qp_options::scatter_receives | (responses ? mlx5::qp_options::scatter_responses : 0);
    }

    static RingSpec ring(std::uint64_t address, std::uint32_t slots, std::uint32_t stride, UserData& udata,
                         Use use = Use::work_queue) {
        if (slots == 0) return {};
        return {.directory = udata.pin({{address, std::uint64_t{slots} * stride}}, use),
                .offset = static_cast<std::uint32_t>(address % page_size),
                .slots = slots,
                .stride = stride};
    }

    RingSpec completion_ring(std::uint64_t address, std::uint32_t entries, std::uint32_t stride,
                             UserData& udata) const {
        require(entries < capabilities_.max_cq_entries);
        return ring(address, std::bit_ceil(entries + 1), stride, udata, Use::completions);
    }

    mlx5_ib_alloc_ucontext_resp describe_context() const {
        return {.qp_tab_size = capabilities_.max_qps,
                .bf_reg_size = mlx5::uar::register_size,
                .tot_bfregs = registers_.pages() * BlueFlameRegisters::per_page,
                .cache_line_size = 64,
                .max_sq_desc_sz = mlx5::max_send_size,
                .max_rq_desc_sz = mlx5::max_receive_size,
                .max_send_wqebb = mlx5::max_ring_slots,
                .max_recv_wr = capabilities_.max_queue_requests,
                .max_srq_recv_wr = capabilities_.max_queue_requests,
                .num_ports = 1,
                .comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET,
                .response_length = sizeof(mlx5_ib_alloc_ucontext_resp),
                .cqe_version = 1,
                .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
                .eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
                .clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
                .hca_core_clock_offset = mlx5::uar::core_clock,
                .log_uar_size = std::countr_zero(page_size),
                .num_uars_per_page = 1,
                .num_dyn_bfregs = thread_domain_pages * BlueFlameRegisters::per_page};
    }

    Capabilities capabilities_;
    BlueFlameRegisters registers_{0, 0};
    std::map<CqHandle, UserCq> cqs_;
    PushedStores pushes_;
};

} // namespace

ProviderKind mlx5_provider() {
    return {"mlx5", RDMA_DRIVER_MLX5, MLX5_IB_UVERBS_ABI_VERSION,
            [](driver::Device& device, host::Memory& /*memory*/) -> std::unique_ptr<Provider> {
                return std::make_unique<Mlx5Provider>(device.capabilities());
            }};
}

} // namespace rnicsim::exec
