#include <rnicsim/interfaces/native/native_formats.hpp>

#include <rnicsim/abi/native.hpp>

namespace rnicsim::interfaces {
namespace {

/// A `stride` of 0 allows any.
RingLayout native_layout(const RingSpec& spec, PageList pages, std::uint32_t stride) {
    require_binary_size(spec);
    require(stride == 0 || spec.stride == stride, "ring-geometry", "this ring's slots are {} bytes long, not {}",
            stride, spec.stride);
    return {spec, std::move(pages), native::index_modulus};
}

class NativeSendCodec final : public adapter::WorkQueueCodec {
public:
    NativeSendCodec(RingLayout ring, const QpInfo& qp)
        : WorkQueueCodec(std::move(ring)), max_sges_(qp.capacity.send_sges), max_inline_(qp.capacity.inline_bytes),
          type_(qp.type) {}

    std::uint32_t slots_of(ConstBytes first_slot) const override {
        const auto header = load<native::SendHeader>(first_slot.data());
        return native::send_slots(native::operands_of(header.opcode, type_), header.tail_bytes);
    }

    void decode(ConstBytes descriptor, std::uint64_t /*index*/, Descriptor& out) override {
        const auto header = load<native::SendHeader>(descriptor.data());
        SendRequest& request = out.request;
        request.id = header.id;
        require(header.opcode < Opcode::receive, "descriptor-opcode", "{} is no send opcode", raw(header.opcode));
        request.opcode = header.opcode;
        request.flags = header.flags;
        request.immediate = header.immediate;
        request.invalidate_key = MemoryKey{header.immediate};

        const native::Operands operands = native::operands_of(header.opcode, type_);
        decode_operands(operands, &descriptor[sizeof(header)], request);
        const ConstBytes tail = descriptor.subspan(sizeof(header) + native::size_of(operands), header.tail_bytes);
        if ((header.flags & send_flags::inline_data) == 0) {
            return take_sges(tail, divide_rounding_up(tail.size(), sizeof(Sge)), max_sges_, out);
        }
        require(tail.size() <= max_inline_, "inline-size", "{} inline bytes, but the queue was created for {}",
                tail.size(), max_inline_);
        request.inline_data = tail;
    }

private:
    static void decode_operands(native::Operands operands, const std::uint8_t* bytes, SendRequest& request) {
        if (operands == native::Operands::datagram) request.datagram = load<Datagram>(bytes);
        if (operands == native::Operands::binding) request.binding = load<KeyBinding>(bytes);
        if (operands == native::Operands::remote || operands == native::Operands::atomic) {
            const auto remote = load<native::RemoteOperands>(bytes);
            request.remote_address = remote.address;
            request.remote_key = remote.key;
        }
        if (operands == native::Operands::atomic) {
            const auto atomic = load<native::AtomicOperands>(bytes);
            request.compare = atomic.compare;
            request.swap_or_add = atomic.swap_or_add;
        }
    }

    std::uint32_t max_sges_;
    std::uint32_t max_inline_;
    QpType type_;
};

class NativeCompletionCodec final : public adapter::CompletionCodec {
public:
    using CompletionCodec::CompletionCodec;

    void encode(const adapter::CompletionRecord& record, EntrySink& sink) override {
        if (!record.signalled) return;
        native::CompletionEntry entry{record.completion, record.slot};
        entry.completion.timestamp = record.time;
        entry.phase = native::phase_of(sink.next_index(), layout.slots);
        store(sink.append().data(), entry);
    }
};

} // namespace

pcie::Identity NativeFormats::identity() {
    return {.vendor = native::vendor_id, .device = native::device_id, .subsystem = 1};
}

void NativeFormats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    require(offset % page_size == 0 && data.size() == sizeof(native::Doorbell), "doorbell-format",
            "a doorbell is one write of 8 bytes to the start of a page; this is one of {}", data.size());
    const auto doorbell = load<native::Doorbell>(data.data());
    const std::uint32_t kind = doorbell.kind_and_handle >> native::Doorbell::kind_shift;
    require(kind <= raw(native::DoorbellKind::arm_solicited), "doorbell-format", "{} is no kind of doorbell", kind);
    static_assert(raw(native::DoorbellKind::arm_solicited) == raw(Doorbell::Kind::arm_solicited));
    out.push_back({static_cast<Doorbell::Kind>(kind), Doorbell::Index::absolute,
                   doorbell.kind_and_handle & native::Doorbell::handle_mask, doorbell.index});
}

std::unique_ptr<adapter::WorkQueueCodec> NativeFormats::open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                                        PageList pages) {
    return std::make_unique<NativeSendCodec>(native_layout(spec, std::move(pages), native::send_slot_size), qp);
}

std::unique_ptr<adapter::WorkQueueCodec> NativeFormats::open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                           PageList pages) {
    return std::make_unique<PlainReceiveCodec>(native_layout(spec, std::move(pages), 0), qp.capacity.receive_sges);
}

std::unique_ptr<adapter::WorkQueueCodec>
NativeFormats::open_shared_queue(SrqHandle /*srq*/, const command::CreateSrq& command, PageList pages) {
    return std::make_unique<PlainReceiveCodec>(native_layout(command.ring, std::move(pages), 0),
                                               command.attributes.sges);
}

std::unique_ptr<adapter::CompletionCodec>
NativeFormats::open_completion_queue(CqHandle /*cq*/, ContextHandle /*context*/, const RingSpec& spec, PageList pages) {
    RingLayout layout = native_layout(spec, std::move(pages), sizeof(native::CompletionEntry));
    layout.consumer_index = spec.record;
    return std::make_unique<NativeCompletionCodec>(std::move(layout));
}

} // namespace rnicsim::interfaces
