#include <rnicsim/driver/native/native_family.hpp>

#include <rnicsim/abi/immediate.hpp>
#include <rnicsim/driver/plain_receive.hpp>
#include <rnicsim/support/fifo.hpp>

namespace rnicsim::driver {
namespace {

void ring_native_doorbell(const FamilyContext& context, native::DoorbellKind kind, std::uint32_t handle,
                          std::uint32_t index) {
    const native::Doorbell doorbell{std::uint32_t{raw(kind)} << native::Doorbell::kind_shift | handle, index};
    context.machine.write_mmio(context.doorbell_page, bytes_of(doorbell));
}

} // namespace

/// A QP's receive queue, or an SRQ.
class NativeFamily::ReceiveRing {
public:
    ReceiveRing(const FamilyContext& context, std::uint32_t requests, std::uint32_t sges, RingSpec& spec)
        : context_(context), requests_(requests), sges_(sges), slots_(std::bit_ceil(requests)),
          stride_(std::bit_ceil(sizeof(native::ReceiveHeader) + sges * sizeof(Sge))),
          memory_(context.machine, std::size_t{slots_} * stride_) {
        spec = {.directory = memory_.tables.directory(), .slots = slots_, .stride = stride_};
    }

    Error post(std::span<const ReceiveRequest> requests, native::DoorbellKind kind, std::uint32_t handle) {
        if (!fit_sges(requests, sges_)) return Error::invalid;
        if (requests.size() > requests_ - (produced_ - freed_)) return Error::no_resources;
        for (const ReceiveRequest& request : requests) {
            write_plain_receive(memory_.at(std::size_t{produced_++ % slots_} * stride_), request);
        }
        ring_native_doorbell(context_, kind, handle, produced_);
        return Error::none;
    }

    /// The device fetches in order, so any completion frees the oldest slot, even on an SRQ.
    void free_slot() { ++freed_; }
    void reset() { produced_ = freed_ = 0; }

private:
    const FamilyContext& context_;
    std::uint32_t requests_, sges_, slots_, stride_;
    RingMemory memory_;
    std::uint32_t produced_ = 0;
    std::uint32_t freed_ = 0;
};

class NativeFamily::Srq final : public SrqRing {
public:
    Srq(NativeFamily& family, command::CreateSrq& command)
        : ring(family.context(), command.attributes.requests, command.attributes.sges, command.ring), family_(family) {}
    ~Srq() override { unlist(family_.srqs_, handle_, this); }

    void created(SrqHandle srq) override { family_.srqs_[handle_ = srq] = this; }
    Error post(std::span<const ReceiveRequest> requests) override {
        return ring.post(requests, native::DoorbellKind::shared_receive, raw(handle_));
    }

    ReceiveRing ring;

private:
    NativeFamily& family_;
    SrqHandle handle_{};
};

class NativeFamily::Qp final : public QpRings {
public:
    Qp(NativeFamily& family, command::CreateQp& command)
        : family_(family), type_(command.type), requests_(command.capacity.send_requests),
          slots_(std::bit_ceil(requests_ * longest_descriptor(command.capacity))),
          memory_(family.context().machine, std::size_t{slots_} * native::send_slot_size) {
        command.send_ring = {
            .directory = memory_.tables.directory(), .slots = slots_, .stride = native::send_slot_size};
        if (command.srq != no_srq) {
            receives_ = &family.srqs_.at(command.srq)->ring;
            return;
        }
        receives_ = &own_receives_.emplace(family.context(), command.capacity.receive_requests,
                                           command.capacity.receive_sges, command.receive_ring);
    }
    ~Qp() override { unlist(family_.qps_, handle_, this); }

    void created(const Reply& reply) override { family_.qps_[handle_ = QpHandle{reply.handle}] = this; }

    Error post_send(std::span<const SendRequest> requests) override {
        if (requests.size() > requests_ - starts_.size()) return Error::no_resources;
        for (const SendRequest& request : requests) write_descriptor(request);
        ring_native_doorbell(family_.context(), native::DoorbellKind::send, raw(handle_), produced_);
        return Error::none;
    }

    Error post_receive(std::span<const ReceiveRequest> requests) override {
        return receives_->post(requests, native::DoorbellKind::receive, raw(handle_));
    }

    void reset() override {
        produced_ = 0;
        starts_.clear();
        if (own_receives_) own_receives_->reset();
    }

    void free_slots(const native::CompletionEntry& entry) {
        if (entry.completion.is_receive()) return receives_->free_slot();
        while (!starts_.empty() && starts_.pop() != entry.slot) {
        }
    }

private:
    static std::uint32_t longest_descriptor(const QpCapacity& capacity) {
        return native::send_slots(native::Operands::binding,
                                  std::max<std::uint32_t>(capacity.send_sges * sizeof(Sge), capacity.inline_bytes));
    }

    void write_descriptor(const SendRequest& request) {
        const ConstBytes tail =
            (request.flags & send_flags::inline_data) != 0
                ? request.inline_data
                : ConstBytes{reinterpret_cast<const std::uint8_t*>(request.sges.data()), request.sges.size_bytes()};
        const native::SendHeader header{request.id, request.opcode, request.flags,
                                        static_cast<std::uint16_t>(tail.size()), immediate_or_key(request)};
        const native::AtomicOperands remote{
            {request.remote_address, request.remote_key}, request.compare, request.swap_or_add};
        const native::Operands kind = native::operands_of(request.opcode, type_);
        const ConstBytes operands = kind == native::Operands::datagram  ? bytes_of(request.datagram)
                                    : kind == native::Operands::binding ? bytes_of(request.binding)
                                                                        : bytes_of(remote).first(native::size_of(kind));

        starts_.push(produced_ % slots_);
        std::size_t position = std::size_t{produced_ % slots_} * native::send_slot_size;
        for (const ConstBytes part : {bytes_of(header), operands, tail}) {
            const std::size_t before_end = std::min(part.size(), memory_.buffer.size() - position);
            std::copy_n(part.begin(), before_end, memory_.at(position));
            std::copy(part.begin() + before_end, part.end(), memory_.at(0));
            position = (position + part.size()) & (memory_.buffer.size() - 1);
        }
        produced_ += native::send_slots(kind, header.tail_bytes);
    }

    NativeFamily& family_;
    QpType type_;
    std::uint32_t requests_, slots_;
    RingMemory memory_;
    std::optional<ReceiveRing> own_receives_;
    ReceiveRing* receives_ = nullptr;
    Fifo<std::uint32_t> starts_; ///< the first slot of each outstanding request
    std::uint32_t produced_ = 0;
    QpHandle handle_{};
};

class NativeFamily::Cq final : public CqRing {
public:
    Cq(NativeFamily& family, std::uint32_t entries, RingSpec& spec)
        : family_(family), slots_(std::bit_ceil(entries)), record_(slots_ * sizeof(native::CompletionEntry)),
          memory_(family.context().machine, record_ + sizeof(consumed_)) {
        spec = {memory_.tables.directory(), memory_.buffer.address() + record_, 0, slots_,
                sizeof(native::CompletionEntry)};
        memory_.buffer.watch();
    }

    void created(CqHandle cq) override { handle_ = cq; }

    std::size_t poll(std::span<Completion> out) override {
        std::size_t count = 0;
        for (; count < out.size(); ++count, ++consumed_) {
            const native::CompletionEntry entry = next_entry();
            if (entry.phase != native::phase_of(consumed_, slots_)) break;
            if (const auto qp = family_.qps_.find(entry.completion.qp); qp != family_.qps_.end())
                qp->second->free_slots(entry);
            out[count] = entry.completion;
        }
        store(memory_.at(record_), consumed_);
        return count;
    }

    bool may_have_entry() const override { return next_entry().phase == native::phase_of(consumed_, slots_); }

    void arm(bool solicited_only) override {
        ring_native_doorbell(family_.context(),
                             solicited_only ? native::DoorbellKind::arm_solicited : native::DoorbellKind::arm,
                             raw(handle_), consumed_);
    }

private:
    native::CompletionEntry next_entry() const {
        return load<native::CompletionEntry>(memory_.at(consumed_ % slots_ * sizeof(native::CompletionEntry)));
    }

    NativeFamily& family_;
    std::uint32_t slots_;
    std::size_t record_; ///< the offset of the consumer index, after the entries
    RingMemory memory_;
    std::uint32_t consumed_ = 0;
    CqHandle handle_{};
};

std::unique_ptr<CqRing> NativeFamily::make_cq(std::uint32_t entries, RingSpec& spec) {
    return std::make_unique<Cq>(*this, entries, spec);
}

std::unique_ptr<SrqRing> NativeFamily::make_srq(command::CreateSrq& command) {
    return std::make_unique<Srq>(*this, command);
}

std::unique_ptr<QpRings> NativeFamily::make_qp(command::CreateQp& command) {
    return std::make_unique<Qp>(*this, command);
}

} // namespace rnicsim::driver
