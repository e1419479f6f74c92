/// The kernel's side of rdma-core's ionic provider.
#include <rnicsim/exec/providers/provider.hpp>

#include <rnicsim/driver/ionic/ionic_family.hpp>
#include <rnicsim/exec/providers/pushed_stores.hpp>

namespace rnicsim::exec {
namespace {

/// The layouts of <rdma/ionic-abi.h>, which only Linux 6.18 and later install.
namespace ionic_abi {

constexpr std::uint32_t driver_id = 21;
constexpr std::uint32_t version = 1;

// Where a work queue is wanted, or has been put.
constexpr std::uint8_t in_controller = 1;
constexpr std::uint8_t required = 2;
constexpr std::uint8_t express = 4;
constexpr std::uint8_t combining = 8;

struct ContextResponse {
    std::uint32_t reserved = 0;
    std::uint32_t page_shift = 12;
    std::uint64_t doorbell_offset = 0;
    std::uint16_t version = 0;
    std::uint8_t opcodes = 0;
    std::uint8_t admin_opcodes = 0;
    std::array<ionic::QueueType, 4> queue_types{ionic::QueueType::send, ionic::QueueType::receive,
                                                ionic::QueueType::completion};
    std::uint8_t max_stride_shift = std::countr_zero(ionic::max_stride);
    std::uint8_t max_table_sges = ionic::max_sges;
    std::uint8_t pipelines = 0;
    std::uint8_t express_sizes = 0;  ///< a bit each for 64 to 512 bytes
    std::uint8_t express_queues = 0; ///< a bit each for send and receive queues
    std::array<std::uint8_t, 3> reserved2{};
    std::uint64_t clock_offset = 0;
};

struct Queue {
    std::uint64_t address = 0;
    std::uint32_t size = 0;
    std::uint16_t mask = 0;
    std::uint8_t slots_shift = 0;
    std::uint8_t stride_shift = 0;
};

struct CqRequest {
    std::array<Queue, 2> rings; ///< by pipeline
    std::uint8_t pipeline_mask = 0;
};
struct CqResponse {
    std::array<CqHandle, 2> rings{};
    std::uint8_t pipeline_mask = 0;
    std::array<std::uint8_t, 7> reserved{};
};

/// Each array has the send queue, then the receive queue.
struct QpRequest {
    std::array<Queue, 2> rings;
    std::array<std::uint8_t, 2> table_sges{};
    std::array<std::uint8_t, 2> placement{};
    std::uint8_t pipeline_mask = 0;
};
struct QpResponse {
    QpNumber number{};
    std::array<std::uint8_t, 2> placement{};
    std::uint8_t pipeline = 0;
    std::uint8_t reserved = 0;
    std::array<std::uint64_t, 2> mapping_offsets{};
};

static_assert(sizeof(ContextResponse) == 40 && sizeof(CqRequest) == 40 && sizeof(QpRequest) == 40 &&
              sizeof(QpResponse) == 24);

} // namespace ionic_abi

class IonicProvider : public Provider {
public:
    explicit IonicProvider(driver::Device& device)
        : device_(device), limits_(device.capabilities()),
          family_(dynamic_cast<driver::IonicFamily&>(device.family())) {}

    // A program's CQ is one of the adapter's for each pipeline, and goes by the handle of the first.
    void plan(command::CreateCq& command, UserData& udata) override {
        const auto input = udata.take<ionic_abi::CqRequest>();
        const unsigned mask = input.pipeline_mask;
        require(mask != 0 && mask >> family_.identity().pipelines == 0);
        command.ring = pin_ring(input.rings[std::countr_zero(mask)], Use::completions, udata);
        if (mask == both_pipelines) second_ring_ = pin_ring(input.rings[1], Use::completions, udata);
    }

    void plan(command::CreateSrq& /*command*/, UserData& /*udata*/) override { throw Refusal{EOPNOTSUPP}; }

    void plan(command::CreateQp& command, UserData& udata) override {
        require(command.type == QpType::rc || command.type == QpType::ud, EOPNOTSUPP);
        const auto input = udata.take<ionic_abi::QpRequest>();
        const ionic_abi::CqResponse& send_cq = cqs_.at(command.send_cq);
        const ionic_abi::CqResponse& receive_cq = cqs_.at(command.receive_cq);
        const unsigned mask = input.pipeline_mask & send_cq.pipeline_mask & receive_cq.pipeline_mask;
        require(mask != 0);
        ionic_abi::QpResponse response;
        response.pipeline = mask == both_pipelines ? qps_made_++ % 2 : std::countr_zero(mask);
        command.send_cq = send_cq.rings[response.pipeline];
        command.receive_cq = receive_cq.rings[response.pipeline];

        command.send_ring = work_ring(input, 0, response, udata);
        command.receive_ring = work_ring(input, 1, response, udata);
        // The provider lets a program use all the room that it finds in the rings.
        QpCapacity& capacity = command.capacity;
        require(capacity.inline_bytes <= limits_.max_inline_bytes);
        capacity = {command.send_ring.slots - 1, command.receive_ring.slots - 1, sges_in(command.send_ring),
                    sges_in(command.receive_ring),
                    std::min(command.send_ring.stride - ionic::payload_offset, limits_.max_inline_bytes)};
        udata.give(response);
    }

    void answer(const Command& command, const rnicsim::Reply& reply, UserData& udata) override {
        if (std::holds_alternative<command::CreateContext>(command)) {
            const ionic::Identity& identity = family_.identity();
            const bool express = identity.express_doorbells != 0;
            udata.give(ionic_abi::ContextResponse{.version = static_cast<std::uint16_t>(identity.version),
                                                  .opcodes = static_cast<std::uint8_t>(identity.opcodes),
                                                  .pipelines = static_cast<std::uint8_t>(identity.pipelines),
                                                  .express_sizes = static_cast<std::uint8_t>(express ? 0b1111 : 0),
                                                  .express_queues = static_cast<std::uint8_t>(express ? 0b11 : 0)});
        } else if (const auto* cq = std::get_if<command::CreateCq>(&command)) {
            udata.give(
                finish_cq(CqHandle{reply.handle}, cq->context, udata.take<ionic_abi::CqRequest>().pipeline_mask));
        } else if (const auto* qp = std::get_if<command::CreateQp>(&command)) {
            rnicsim::store(&udata.output[offsetof(ionic_abi::QpResponse, number)], reply.qp_number);
            cqs_of_qps_[QpHandle{reply.handle}] = {visible_cq(qp->send_cq), visible_cq(qp->receive_cq)};
        } else if (std::holds_alternative<command::CreateAddress>(command)) {
            udata.give(std::uint64_t{reply.handle});
        }
    }

    void prepare_destruction(const Command& command) override {
        if (const auto* qp = std::get_if<command::DestroyQp>(&command)) cqs_of_qps_.erase(qp->qp);
        const auto* destroy = std::get_if<command::DestroyCq>(&command);
        if (destroy == nullptr) return;
        for (const auto& [qp, cqs] : cqs_of_qps_) require(cqs.first != destroy->cq && cqs.second != destroy->cq, EBUSY);
        const auto cq = cqs_.extract(destroy->cq);
        if (!cq || cq.mapped().pipeline_mask != both_pipelines) return;
        device_.execute(command::DestroyCq{cq.mapped().rings[1]});
        first_rings_.erase(cq.mapped().rings[1]);
    }

    CqHandle visible_cq(CqHandle cq) const override {
        const auto found = first_rings_.find(cq);
        return found == first_rings_.end() ? cq : found->second;
    }

    void describe(ib_uverbs_query_device_resp& attributes) const override {
        attributes.max_cq /= family_.identity().pipelines;
        attributes.max_cqe -= std::min(attributes.max_cqe, ionic::spare_cq_entries + 1);
    }

    // A ring in the controller memory is mapped by its bus address.
    std::optional<Result> map(const Mapping& mapping) override {
        if (!may_store(mapping.offset, mapping.length)) return std::nullopt;
        return Result{.value = mapping.offset | write_combining};
    }

    bool may_store(std::uint64_t address, std::uint64_t size) const override {
        return cmb_ring_at(address, size) != nullptr;
    }

    std::uint32_t doorbell_page(const Mapping& mapping) override {
        require(mapping.offset == 0 && mapping.length == page_size);
        return 0;
    }

    void store(host::Cpu& cpu, std::uint64_t address, ConstBytes data) override {
        const CmbRing* ring = cmb_ring_at(address, data.size());
        if (ring == nullptr) {
            pushes_.fence(cpu);
            return cpu.write_mmio(address, data);
        }
        const bool rings = ring->express_stride != 0 && (address + data.size()) % ring->express_stride == 0;
        pushes_.add(cpu, address, data);
        if (rings) pushes_.fence(cpu);
    }

private:
    static constexpr unsigned both_pipelines = 0b11;

    /// A ring in the controller memory buffer, the adapter's own memory.
    struct CmbRing {
        std::weak_ptr<void> allocation;
        std::uint64_t size = 0;
        std::uint32_t express_stride = 0;
    };

    static RingSpec pin_ring(const ionic_abi::Queue& queue, Use use, UserData& udata) {
        require(queue.slots_shift <= 16 && queue.stride_shift <= 12 &&
                queue.size == 1U << (queue.slots_shift + queue.stride_shift));
        return {.directory = udata.pin({{queue.address, queue.size}}, use),
                .offset = static_cast<std::uint32_t>(queue.address % page_size),
                .slots = 1U << queue.slots_shift,
                .stride = 1U << queue.stride_shift};
    }

    std::uint32_t sges_in(const RingSpec& ring) const {
        return std::min<std::uint32_t>((ring.stride - ionic::payload_offset) / sizeof(Sge), limits_.max_sges);
    }

    RingSpec work_ring(const ionic_abi::QpRequest& input, std::size_t which, ionic_abi::QpResponse& response,
                       UserData& udata) {
        RingSpec ring = pin_ring(input.rings[which], Use::work_queue, udata);
        const std::uint8_t wanted = input.placement[which];
        if ((wanted & ionic_abi::in_controller) == 0) return ring;
        const bool express = (wanted & ionic_abi::express) != 0;
        const auto extent = family_.place(ring, express);
        require(extent || (wanted & ionic_abi::required) == 0, ENOMEM);
        if (!extent) return ring;
        udata.memory.shares.push_back(extent);
        std::erase_if(cmb_rings_, [](const auto& entry) { return entry.second.allocation.expired(); });
        cmb_rings_[raw(extent->address)] = {extent, extent->size, express ? ring.stride : 0};
        response.placement[which] = wanted | ionic_abi::combining;
        response.mapping_offsets[which] = raw(extent->address);
        return ring;
    }

    const CmbRing* cmb_ring_at(std::uint64_t address, std::uint64_t size) const {
        const auto next = cmb_rings_.upper_bound(address);
        if (next == cmb_rings_.begin()) return nullptr;
        const auto& [start, ring] = *std::prev(next);
        return size <= ring.size && address - start <= ring.size - size && !ring.allocation.expired() ? &ring : nullptr;
    }

    /// If the second ring is refused, the provider sees that a pipeline is missing and destroys the CQ.
    const ionic_abi::CqResponse& finish_cq(CqHandle first, ContextHandle context, std::uint8_t mask) {
        ionic_abi::CqResponse cq{{first, first}, mask};
        if (mask == both_pipelines) {
            const rnicsim::Reply second = device_.execute(command::CreateCq{second_ring_, context});
            if (second.error == Error::none) {
                cq.rings[1] = CqHandle{second.handle};
                first_rings_[cq.rings[1]] = first;
            } else {
                cq.pipeline_mask = 1;
            }
        }
        return cqs_[first] = cq;
    }

    driver::Device& device_;
    const Capabilities& limits_;
    driver::IonicFamily& family_;
    RingSpec second_ring_; ///< of the CQ that is being created
    std::map<CqHandle, ionic_abi::CqResponse> cqs_;
    std::map<CqHandle, CqHandle> first_rings_; ///< by the second
    std::map<QpHandle, std::pair<CqHandle, CqHandle>> cqs_of_qps_;
    std::uint32_t qps_made_ = 0;
    std::map<std::uint64_t, CmbRing> cmb_rings_; ///< by bus address
    PushedStores pushes_;
};

} // namespace

ProviderKind ionic_provider() {
    return {"ionic", ionic_abi::driver_id, ionic_abi::version,
            [](driver::Device& device, host::Memory& /*memory*/) -> std::unique_ptr<Provider> {
                return std::make_unique<IonicProvider>(device);
            }};
}

} // namespace rnicsim::exec
