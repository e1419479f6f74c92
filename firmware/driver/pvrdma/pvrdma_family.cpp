#include <rnicsim/driver/pvrdma/pvrdma_family.hpp>

#include <rnicsim/abi/immediate.hpp>
#include <rnicsim/abi/pvrdma.hpp>
#include <rnicsim/driver/plain_receive.hpp>

namespace rnicsim::driver {
namespace {

/// One ring within a RingMemory, whose first page holds the indices.
class PvrdmaRing {
public:
    PvrdmaRing(const RingMemory& memory, const RingSpec& spec, std::uint32_t indices_offset)
        : indices_(memory.at(indices_offset)), slots_(memory.at(0) + spec.offset), size_(spec.slots),
          stride_(spec.stride) {}

    std::uint32_t used() const {
        const auto indices = load<pvrdma::RingIndices>(indices_);
        return (indices.producer - indices.consumer) & (2 * size_ - 1);
    }
    std::uint32_t room() const { return size_ - used(); }
    /// No other thread runs, so the slot can be filled after the index has moved.
    std::uint8_t* produce() { return step(indices_ + offsetof(pvrdma::RingIndices, producer)); }
    const std::uint8_t* consume() { return step(indices_ + offsetof(pvrdma::RingIndices, consumer)); }
    void reset() { store(indices_, pvrdma::RingIndices{}); }

    Error post_receives(std::span<const ReceiveRequest> requests, std::uint32_t max_sges) {
        if (!fit_sges(requests, max_sges)) return Error::invalid;
        if (requests.size() > room()) return Error::no_resources;
        for (const ReceiveRequest& request : requests) write_plain_receive(produce(), request);
        return Error::none;
    }

private:
    std::uint8_t* step(std::uint8_t* index_word) {
        const auto index = load<std::uint32_t>(index_word);
        store(index_word, (index + 1) & (2 * size_ - 1));
        return slots_ + std::size_t{index & (size_ - 1)} * stride_;
    }

    std::uint8_t* indices_;
    std::uint8_t* slots_;
    std::uint32_t size_;
    std::uint32_t stride_;
};

/// Puts a ring on the next free page, at `offset`, and returns where it ends.
std::size_t place_ring(RingSpec& spec, std::size_t offset, std::uint32_t slots, std::uint32_t stride) {
    spec = {.offset = static_cast<std::uint32_t>(offset), .slots = std::bit_ceil(slots), .stride = stride};
    return offset + round_up(std::uint64_t{spec.slots} * stride, page_size);
}

void ring_pvrdma_doorbell(const FamilyContext& context, std::uint32_t offset, std::uint32_t value) {
    context.machine.write_mmio(context.doorbell_page + offset, bytes_of(value));
}

std::optional<std::uint32_t> pvrdma_opcode(Opcode opcode) {
    if (opcode <= Opcode::fetch_add) return raw(opcode);
    const auto* entry = std::ranges::find(pvrdma::kernel_opcodes, opcode, &std::pair<Opcode, std::uint32_t>::first);
    return entry != pvrdma::kernel_opcodes.end() ? std::optional(entry->second) : std::nullopt;
}

void write_pvrdma_operands(std::uint8_t* to, const SendRequest& request, QpType type) {
    if (type != QpType::rc) {
        const AddressVector& path = request.datagram.address;
        store(to, pvrdma::DatagramAddress{.qp = request.datagram.destination_qp,
                                          .qkey = request.datagram.qkey,
                                          .level_class_flow = std::uint32_t{path.service_level} << 28 |
                                                              std::uint32_t{path.traffic_class} << 20 | path.flow_label,
                                          .destination = path.destination,
                                          .source_gid_index = path.source_gid_index,
                                          .rate = raw(path.static_rate),
                                          .hop_limit = path.hop_limit,
                                          .destination_mac = path.destination_mac});
    } else if (request.opcode == Opcode::compare_swap || request.opcode == Opcode::fetch_add) {
        store(to, pvrdma::AtomicAccess{request.remote_address,
                                       request.opcode == Opcode::fetch_add ? request.swap_or_add : request.compare,
                                       request.swap_or_add, request.remote_key});
    } else if (request.opcode == Opcode::fast_register) {
        const KeyBinding& binding = request.binding;
        store(to, pvrdma::FastRegistration{binding.address, binding.directory.address, binding.page_shift,
                                           binding.directory.pages, static_cast<std::uint32_t>(binding.length),
                                           binding.access, binding.key});
    } else {
        store(to, pvrdma::RemoteAccess{request.remote_address, request.remote_key});
    }
}

class PvrdmaQp final : public QpRings {
public:
    PvrdmaQp(const FamilyContext& context, command::CreateQp& command)
        : context_(context), memory_(context.machine, place_rings(command)),
          sends_(memory_, command.send_ring, pvrdma::send_indices_offset),
          receives_(memory_, command.receive_ring, pvrdma::other_indices_offset),
          receive_sges_(command.capacity.receive_sges), type_(command.type) {
        command.send_ring.directory = command.receive_ring.directory = memory_.tables.directory();
    }

    void created(const Reply& reply) override { handle_ = reply.handle; }

    Error post_send(std::span<const SendRequest> requests) override {
        if (requests.size() > sends_.room()) return Error::no_resources;
        for (const SendRequest& request : requests) {
            if (!pvrdma_opcode(request.opcode)) return Error::unsupported;
        }
        for (const SendRequest& request : requests) write_descriptor(sends_.produce(), request);
        ring_pvrdma_doorbell(context_, pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_send | handle_);
        return Error::none;
    }

    Error post_receive(std::span<const ReceiveRequest> requests) override {
        const Error error = receives_.post_receives(requests, receive_sges_);
        if (error == Error::none)
            ring_pvrdma_doorbell(context_, pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_receive | handle_);
        return error;
    }

    void reset() override {
        sends_.reset();
        receives_.reset();
    }

private:
    static std::size_t place_rings(command::CreateQp& command) {
        QpCapacity& capacity = command.capacity;
        std::size_t end =
            place_ring(command.send_ring, page_size, capacity.send_requests, pvrdma::send_stride(capacity.send_sges));
        if (command.srq == no_srq) {
            end = place_ring(command.receive_ring, end, capacity.receive_requests,
                             pvrdma::receive_stride(capacity.receive_sges));
        }
        capacity.send_requests = command.send_ring.slots;
        capacity.receive_requests = command.receive_ring.slots;
        return end;
    }

    void write_descriptor(std::uint8_t* slot, const SendRequest& request) const {
        const std::span<const Sge> sges =
            (request.flags & send_flags::inline_data) != 0 ? std::span<const Sge>{} : request.sges;
        pvrdma::SendHeader header{.id = request.id,
                                  .sges = static_cast<std::uint32_t>(sges.size()),
                                  .opcode = pvrdma_opcode(request.opcode).value_or(0),
                                  .flags = request.flags,
                                  .immediate = invalidates_key(request.opcode) ? raw(request.invalidate_key)
                                                                               : big_endian(request.immediate)};
        write_pvrdma_operands(header.operands.data(), request, type_);
        store(slot, header);
        write_sges(slot + sizeof(header), sges);
    }

    const FamilyContext& context_;
    RingMemory memory_;
    PvrdmaRing sends_;
    PvrdmaRing receives_;
    std::uint32_t receive_sges_;
    std::uint32_t handle_ = 0;
    QpType type_;
};

class PvrdmaSrq final : public SrqRing {
public:
    PvrdmaSrq(const FamilyContext& context, command::CreateSrq& command)
        : context_(context), memory_(context.machine, place_ring(command.ring, page_size, command.attributes.requests,
                                                                 pvrdma::receive_stride(command.attributes.sges))),
          ring_(memory_, command.ring, pvrdma::other_indices_offset), sges_(command.attributes.sges) {
        command.ring.directory = memory_.tables.directory();
        command.attributes.requests = command.ring.slots;
    }

    void created(SrqHandle srq) override { handle_ = raw(srq); }

    Error post(std::span<const ReceiveRequest> requests) override {
        const Error error = ring_.post_receives(requests, sges_);
        if (error == Error::none)
            ring_pvrdma_doorbell(context_, pvrdma::doorbell::srq_offset, pvrdma::doorbell::srq_receive | handle_);
        return error;
    }

private:
    const FamilyContext& context_;
    RingMemory memory_;
    PvrdmaRing ring_;
    std::uint32_t sges_;
    std::uint32_t handle_ = 0;
};

class PvrdmaCq final : public CqRing {
public:
    PvrdmaCq(const FamilyContext& context, std::uint32_t entries, RingSpec& spec)
        : context_(context),
          memory_(context.machine, place_ring(spec, page_size, entries, sizeof(pvrdma::CompletionEntry))),
          ring_(memory_, spec, pvrdma::other_indices_offset) {
        spec.directory = memory_.tables.directory();
        context.machine.watch(memory_.buffer.address(), page_size);
    }

    void created(CqHandle cq) override { handle_ = raw(cq); }

    std::size_t poll(std::span<Completion> out) override {
        const std::size_t count = std::min<std::size_t>(out.size(), ring_.used());
        for (Completion& completion : out.first(count))
            completion = decode(load<pvrdma::CompletionEntry>(ring_.consume()));
        // As Linux and rdma-core do on finding the ring empty, for a device that writes completions only when asked.
        if (count < out.size()) ring_cq(pvrdma::doorbell::cq_poll);
        return count;
    }

    bool may_have_entry() const override { return ring_.used() != 0; }

    void arm(bool solicited_only) override {
        ring_cq(solicited_only ? pvrdma::doorbell::cq_arm_solicited : pvrdma::doorbell::cq_arm);
    }

private:
    void ring_cq(std::uint32_t bit) { ring_pvrdma_doorbell(context_, pvrdma::doorbell::cq_offset, bit | handle_); }

    static Completion decode(const pvrdma::CompletionEntry& entry) {
        const auto* opcode =
            std::ranges::find(pvrdma::completion_opcodes, entry.opcode, &std::pair<Opcode, std::uint32_t>::second);
        const bool invalidated = (entry.flags & completion_flags::has_invalidated_key) != 0;
        return {.id = entry.id,
                .qp = QpHandle{static_cast<std::uint32_t>(entry.qp)},
                .length = entry.length,
                .immediate = invalidated ? entry.immediate : big_endian(entry.immediate),
                .source_qp = entry.source_qp,
                .pkey_index = entry.pkey_index,
                .source_mac = entry.source_mac,
                .opcode = opcode != pvrdma::completion_opcodes.end() ? opcode->first : Opcode::no_operation,
                .status = static_cast<Status>(entry.status),
                .flags = static_cast<std::uint8_t>(entry.flags & 0b111),
                .network = entry.network,
                .service_level = entry.service_level};
    }

    const FamilyContext& context_;
    RingMemory memory_;
    PvrdmaRing ring_;
    std::uint32_t handle_ = 0;
};

} // namespace

std::unique_ptr<CqRing> PvrdmaFamily::make_cq(std::uint32_t entries, RingSpec& spec) {
    return std::make_unique<PvrdmaCq>(context(), entries, spec);
}

std::unique_ptr<SrqRing> PvrdmaFamily::make_srq(command::CreateSrq& command) {
    return std::make_unique<PvrdmaSrq>(context(), command);
}

std::unique_ptr<QpRings> PvrdmaFamily::make_qp(command::CreateQp& command) {
    return std::make_unique<PvrdmaQp>(context(), command);
}

} // namespace rnicsim::driver
