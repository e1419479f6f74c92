/// The kernel's side of rdma-core's vmw_pvrdma provider.
#include <rnicsim/exec/providers/provider.hpp>

#include <rnicsim/abi/pvrdma.hpp>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/vmw_pvrdma-abi.h>

namespace rnicsim::exec {
namespace {

class PvrdmaProvider : public Provider {
public:
    explicit PvrdmaProvider(const Capabilities& capabilities) : capabilities_(capabilities) {}

    void plan(command::CreateCq& command, UserData& udata) override {
        const auto input = udata.take<pvrdma_create_cq>();
        const PageDirectory pages = udata.pin({{input.buf_addr, input.buf_size}}, Use::completions);
        command.ring = ring(pages, page_size, command.ring.slots, sizeof(pvrdma_cqe));
    }

    void plan(command::CreateSrq& command, UserData& udata) override {
        const auto input = udata.take<pvrdma_create_srq>();
        const PageDirectory pages = udata.pin({{input.buf_addr, input.buf_size}}, Use::work_queue);
        command.ring = ring(pages, page_size, command.attributes.requests, receive_stride(command.attributes.sges));
    }

    void plan(command::CreateQp& command, UserData& udata) override {
        require(command.type == QpType::rc || command.type == QpType::ud, EOPNOTSUPP);
        const auto input = udata.take<pvrdma_create_qp>();
        QpCapacity& capacity = command.capacity;
        capacity.inline_bytes = 0;
        // The first page of the send buffer holds the indices of both rings.
        const PageDirectory pages =
            udata.pin({{input.sbuf_addr, input.sbuf_size}, {input.rbuf_addr, input.rbuf_size}}, Use::work_queue);
        const std::size_t send_bytes = sizeof(pvrdma_sq_wqe_hdr) + capacity.send_sges * sizeof(pvrdma_sge);
        command.send_ring = ring(pages, page_size, capacity.send_requests, send_bytes);
        if (command.srq != no_srq) return;
        command.receive_ring =
            ring(pages, input.sbuf_size, capacity.receive_requests, receive_stride(capacity.receive_sges));
    }

    void answer(const Command& command, const rnicsim::Reply& reply, UserData& udata) override {
        if (std::holds_alternative<command::CreateContext>(command)) {
            udata.give(pvrdma_alloc_ucontext_resp{.qp_tab_size = capabilities_.max_qps});
        } else if (std::holds_alternative<command::CreatePd>(command)) {
            udata.give(pvrdma_alloc_pd_resp{.pdn = reply.handle});
        } else if (std::holds_alternative<command::CreateCq>(command)) {
            udata.give(pvrdma_create_cq_resp{.cqn = reply.handle});
        } else if (std::holds_alternative<command::CreateSrq>(command)) {
            udata.give(pvrdma_create_srq_resp{.srqn = reply.handle});
        } else if (std::holds_alternative<command::CreateQp>(command)) {
            udata.give(pvrdma_create_qp_resp{.qpn = raw(reply.qp_number), .qp_handle = reply.handle});
        }
    }

    // A region that starts within a page takes one more, and must still fit a directory.
    void describe(ib_uverbs_query_device_resp& attributes) const override {
        attributes.max_mr_size =
            std::min<std::uint64_t>(attributes.max_mr_size, (pvrdma::max_directory_pages - 1) * page_size);
    }

    std::uint32_t doorbell_page(const Mapping& mapping) override {
        require(mapping.length == page_size);
        return 0;
    }

private:
    static std::size_t receive_stride(std::uint32_t sges) {
        return sizeof(pvrdma_rq_wqe_hdr) + sges * sizeof(pvrdma_sge);
    }

    static RingSpec ring(const PageDirectory& pages, std::uint32_t offset, std::uint32_t slots,
                         std::size_t entry_bytes) {
        return {.directory = pages,
                .offset = offset,
                .slots = slots,
                .stride = static_cast<std::uint32_t>(std::bit_ceil(entry_bytes))};
    }

    Capabilities capabilities_;
};

} // namespace

ProviderKind pvrdma_provider() {
    return {"pvrdma", RDMA_DRIVER_VMW_PVRDMA, PVRDMA_UVERBS_ABI_VERSION,
            [](driver::Device& device, host::Memory& /*memory*/) -> std::unique_ptr<Provider> {
                return std::make_unique<PvrdmaProvider>(device.capabilities());
            }};
}

} // namespace rnicsim::exec
