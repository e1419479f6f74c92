/// The kernel's side of rdma-core's ocrdma provider, which maps rings that the kernel has allocated.
#include <rnicsim/exec/providers/provider.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/ocrdma.hpp>
#include <rnicsim/exec/processes/shared_memory.hpp>
#include <rnicsim/exec/providers/pushed_stores.hpp>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ocrdma-abi.h>

namespace rnicsim::exec {
namespace {

class OcrdmaProvider : public Provider {
public:
    OcrdmaProvider(driver::Device& device, host::Memory& bus)
        : device_(device), limits_(device.capabilities()), bus_(bus) {}

    void plan(command::CreateContext& command, UserData& udata) override {
        command.pages = 2;
        address_table_ = std::make_shared<SharedMemory>(bus_, udata.process(), address_table_size, Use::work_queue);
    }

    // Every CQ has the largest ring, so that resizing has nothing to do.
    void plan(command::CreateCq& command, UserData& udata) override {
        require(udata.take<ocrdma_create_cq_ureq>().dpp_cq == 0, EOPNOTSUPP);
        ocrdma_create_cq_uresp response{.num_pages = 1,
                                        .max_hw_cqe = limits_.max_cq_entries,
                                        .db_page_addr = doorbell_offset,
                                        .db_page_size = page_size,
                                        .phase_change = 1};
        command.ring = {.slots = limits_.max_cq_entries, .stride = sizeof(ocrdma::CompletionEntry)};
        std::tie(response.page_addr[0], response.page_size) = allocate(command.ring, Use::completions, udata);
        udata.give(response);
    }

    // The provider clears the QP number of each entry that it has taken.
    void plan(command::ResizeCq& command, UserData& /*udata*/) override {
        device_.execute(command::QueryPort{}); // any command lets the entries that are under way land
        const ConstBytes ring = cqs_.at(command.cq).lock()->bytes();
        std::uint32_t waiting = 0;
        for (std::size_t at = 0; at < ring.size(); at += sizeof(ocrdma::CompletionEntry)) {
            if (load<ocrdma::CompletionEntry>(&ring[at]).qp_number != 0) ++waiting;
        }
        require(waiting <= command.ring.slots);
    }

    void plan(command::CreateSrq& command, UserData& udata) override {
        command.ring = work_ring(command.attributes.requests, ocrdma::receive_slot_size);
        ocrdma_create_srq_uresp response{.num_rq_pages = 1,
                                         .db_page_addr = doorbell_offset,
                                         .db_page_size = page_size,
                                         .num_rqe_allocated = command.ring.slots,
                                         .db_rq_offset = ocrdma::receive_doorbell,
                                         .db_shift = ocrdma::receive_count_shift};
        std::tie(response.rq_page_addr[0], response.rq_page_size) = allocate(command.ring, Use::work_queue, udata);
        udata.give(response);
    }

    void plan(command::CreateQp& command, UserData& udata) override {
        require(command.type == QpType::rc || command.type == QpType::ud, EOPNOTSUPP);
        require(udata.take<ocrdma_create_qp_ureq>().enable_dpp_cq == 0, EOPNOTSUPP);
        command.send_ring = work_ring(command.capacity.send_requests, ocrdma::send_slot_size);
        ocrdma_create_qp_uresp response{.num_sq_pages = 1,
                                        .db_page_addr = doorbell_offset,
                                        .db_page_size = page_size,
                                        .num_wqe_allocated = command.send_ring.slots,
                                        .db_sq_offset = ocrdma::send_doorbell,
                                        .db_rq_offset = ocrdma::receive_doorbell,
                                        .db_shift = ocrdma::receive_count_shift};
        std::tie(response.sq_page_addr[0], response.sq_page_size) = allocate(command.send_ring, Use::work_queue, udata);
        if (command.srq == no_srq) {
            command.receive_ring = work_ring(command.capacity.receive_requests, ocrdma::receive_slot_size);
            response.num_rq_pages = 1;
            response.num_rqe_allocated = command.receive_ring.slots;
            std::tie(response.rq_page_addr[0], response.rq_page_size) =
                allocate(command.receive_ring, Use::work_queue, udata);
        }
        const auto slot = std::ranges::find_if(push_slots_, [](const auto& user) { return user.expired(); });
        if (command.capacity.inline_bytes != 0 && slot != push_slots_.end()) {
            *slot = udata.memory.shares.front();
            response.dpp_credit = 1;
            response.dpp_offset = slot - push_slots_.begin();
            command.send_ring.options =
                push_page_ * page_size + std::uint64_t{response.dpp_offset} * ocrdma::send_slot_size;
        }
        udata.give(response);
    }

    void answer(const Command& command, const rnicsim::Reply& reply, UserData& udata) override {
        const auto id = static_cast<std::uint16_t>(reply.handle);
        if (const auto* context = std::get_if<command::CreateContext>(&command)) {
            push_page_ = context->first_page + 1;
            udata.give(ocrdma_alloc_ucontext_resp{.wqe_size = ocrdma::send_slot_size,
                                                  .max_inline_data = limits_.max_inline_bytes,
                                                  .dpp_wqe_size = ocrdma::send_slot_size,
                                                  .ah_tbl_page = offer(address_table_),
                                                  .ah_tbl_len = address_table_size,
                                                  .rqe_size = ocrdma::receive_slot_size,
                                                  .fw_ver = "1.0.0"});
        } else if (std::holds_alternative<command::CreatePd>(command)) {
            udata.give(ocrdma_alloc_pd_uresp{.id = reply.handle, .dpp_enabled = 1, .dpp_page_addr_lo = push_offset});
        } else if (std::holds_alternative<command::CreateCq>(command)) {
            cqs_[CqHandle{reply.handle}] = pending_mmaps_.at(last_offset_);
            rnicsim::store(&udata.output[offsetof(ocrdma_create_cq_uresp, cq_id)], reply.handle);
        } else if (std::holds_alternative<command::CreateSrq>(command)) {
            rnicsim::store<std::uint16_t>(&udata.output[offsetof(ocrdma_create_srq_uresp, rq_dbid)],
                                          ocrdma::shared_queue_bit | id);
        } else if (std::holds_alternative<command::CreateQp>(command)) {
            rnicsim::store<std::uint16_t>(&udata.output[offsetof(ocrdma_create_qp_uresp, qp_id)], raw(reply.qp_number));
            rnicsim::store(&udata.output[offsetof(ocrdma_create_qp_uresp, sq_dbid)], id);
            rnicsim::store(&udata.output[offsetof(ocrdma_create_qp_uresp, rq_dbid)], id);
        } else if (const auto* address = std::get_if<command::CreateAddress>(&command)) {
            publish_address(reply.handle, address->vector, udata);
        }
    }

    std::optional<Result> map(const Mapping& mapping) override {
        const auto offered = pending_mmaps_.extract(mapping.offset);
        const auto memory = offered ? offered.mapped().lock() : nullptr;
        if (!memory) return std::nullopt;
        require(mapping.length <= memory->bytes().size());
        return Result{.descriptor = memory->take_file()};
    }

    std::uint32_t doorbell_page(const Mapping& mapping) override {
        require(mapping.length == page_size && (mapping.offset == doorbell_offset || mapping.offset == push_offset));
        return mapping.offset == push_offset ? 1 : 0;
    }

    bool combines(const Mapping& mapping) const override { return mapping.offset == push_offset; }

    void store(host::Cpu& cpu, std::uint64_t address, ConstBytes data) override {
        if (address >= raw(device_.doorbell_page(push_page_))) {
            pushes_.add(cpu, address, data);
            return;
        }
        pushes_.fence(cpu);
        cpu.write_mmio(address, data);
    }

private:
    // What the provider passes to mmap(). Later offsets stand for memory.
    static constexpr std::uint64_t doorbell_offset = page_size;
    static constexpr std::uint64_t push_offset = 2 * page_size;
    static constexpr std::uint32_t address_table_size = ocrdma::max_address_handles * sizeof(std::uint32_t);

    /// Rounds `requests` up to what the ring can hold.
    RingSpec work_ring(std::uint32_t& requests, std::uint32_t stride) const {
        require(requests <= limits_.max_queue_requests);
        requests = std::bit_ceil(std::max(requests, 1U) + 1) - 1;
        return {.slots = requests + 1, .stride = stride};
    }

    std::uint64_t offer(const std::shared_ptr<SharedMemory>& memory) {
        std::erase_if(pending_mmaps_, [](const auto& entry) { return entry.second.expired(); });
        pending_mmaps_[last_offset_ += page_size] = memory;
        return last_offset_;
    }

    /// Gives the ring its pages, and returns their mmap() offset and size.
    std::pair<std::uint64_t, std::uint32_t> allocate(RingSpec& ring, Use use, UserData& udata) {
        const auto memory = std::make_shared<SharedMemory>(bus_, udata.process(),
                                                           std::uint64_t{ring.slots} * ring.stride, use, udata.cq);
        udata.memory.shares.push_back(memory);
        ring.directory = udata.memory.directories.emplace_back(device_.machine(), memory->pages()).directory();
        return {offer(memory), memory->bytes().size()};
    }

    /// The provider picks an entry of the mapped table, passes its index as the LID, and finds the answer there.
    void publish_address(std::uint32_t handle, const AddressVector& address, const UserData& udata) {
        constexpr unsigned network_shift = 29;
        enum : std::uint32_t { ipv4 = 1, ipv6 = 2 };
        const std::size_t index =
            load<ib_uverbs_create_ah>(udata.common.data()).attr.dlid % ocrdma::max_address_handles;
        rnicsim::store(&address_table_->bytes()[index * sizeof(handle)],
                       handle | (is_ipv4(address.destination) ? ipv4 : ipv6) << network_shift);
    }

    driver::Device& device_;
    const Capabilities& limits_;
    host::Memory& bus_;
    std::shared_ptr<SharedMemory> address_table_;
    std::map<std::uint64_t, std::weak_ptr<SharedMemory>> pending_mmaps_; ///< by offset
    std::map<CqHandle, std::weak_ptr<SharedMemory>> cqs_;
    std::uint64_t last_offset_ = push_offset;
    std::uint32_t push_page_ = 0;
    std::array<std::weak_ptr<void>, ocrdma::push_slots_per_page> push_slots_; ///< the send ring that has each
    PushedStores pushes_;
};

} // namespace

ProviderKind ocrdma_provider() {
    return {"ocrdma", RDMA_DRIVER_OCRDMA, OCRDMA_ABI_VERSION,
            [](driver::Device& device, host::Memory& memory) -> std::unique_ptr<Provider> {
                return std::make_unique<OcrdmaProvider>(device, memory);
            }};
}

} // namespace rnicsim::exec
