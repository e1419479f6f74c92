#include <rnicsim/interfaces/ocrdma/ocrdma_formats.hpp>

#include <rnicsim/abi/native.hpp>

#include <utility>

namespace rnicsim::interfaces {
namespace {

RingLayout ocrdma_layout(const RingSpec& spec, PageList pages, std::uint32_t stride) {
    require_binary_size(spec);
    require(spec.stride == stride && spec.slots <= 65536, "ring-geometry",
            "this ring has up to 65536 slots of {} bytes, not {} of {}", stride, spec.slots, spec.stride);
    return {spec, std::move(pages), native::index_modulus};
}

/// What follows the first `segments` of a descriptor.
ConstBytes ocrdma_tail(ConstBytes slot, const ocrdma::Header& header, std::size_t segments) {
    const std::size_t size = std::size_t{header.size} * ocrdma::Header::size_unit;
    const std::size_t start = segments * ocrdma::segment_size;
    require(size >= start && size <= slot.size(), "descriptor-size",
            "the descriptor claims {} bytes, but needs {} and has a slot of {}", size, start, slot.size());
    return slot.subspan(start, size - start);
}

void take_ocrdma_sges(ConstBytes tail, std::uint32_t most, Descriptor& out) {
    for (; tail.size() >= ocrdma::segment_size; tail = tail.subspan(ocrdma::segment_size)) {
        const Sge sge = ocrdma::sge_of(load<ocrdma::Segment>(tail.data()));
        if (sge.length != 0) out.sges.push_back(sge);
    }
    require(out.sges.size() <= most, "sge-count", "the descriptor has {} SGEs, but the queue was created for {}",
            out.sges.size(), most);
}

Doorbell ocrdma_doorbell(std::uint64_t offset, ConstBytes data) {
    using Kind = Doorbell::Kind;
    constexpr auto increment = Doorbell::Index::increment;
    require(data.size() == sizeof(std::uint32_t), "doorbell-format", "a doorbell is a write of 4 bytes, not of {}",
            data.size());
    const auto word = load<std::uint32_t>(data.data());
    const std::uint32_t id = word & 0xffff;
    switch (offset % page_size) {
    case ocrdma::send_doorbell: return {Kind::send, increment, id, word >> ocrdma::send_count_shift};
    case ocrdma::receive_doorbell:
        return {(id & ocrdma::shared_queue_bit) != 0 ? Kind::shared_receive : Kind::receive, increment,
                id & ~ocrdma::shared_queue_bit, word >> ocrdma::receive_count_shift};
    case ocrdma::cq_doorbell: {
        const auto fields = load<ocrdma::CqDoorbell>(data.data());
        const Kind kind = fields.arm == 0 ? Kind::poll : fields.solicited_only != 0 ? Kind::arm_solicited : Kind::arm;
        return {kind, increment, std::uint32_t{fields.id_high} << 10 | fields.id_low, fields.consumed};
    }
    default: device::refuse(Error::invalid, "doorbell-format", "there is neither a doorbell nor a QP's push slot here");
    }
}

class OcrdmaReceiveCodec final : public adapter::WorkQueueCodec {
public:
    OcrdmaReceiveCodec(const RingSpec& spec, PageList pages, std::uint32_t max_sges)
        : WorkQueueCodec(ocrdma_layout(spec, std::move(pages), ocrdma::receive_slot_size)), max_sges_(max_sges) {}

    void decode(ConstBytes descriptor, std::uint64_t /*index*/, Descriptor& out) override {
        const auto header = load<ocrdma::Header>(descriptor.data());
        out.request.id = header.tag;
        take_ocrdma_sges(ocrdma_tail(descriptor, header, 1), max_sges_, out);
    }

private:
    std::uint32_t max_sges_;
};

} // namespace

class OcrdmaFormats::SendCodec final : public adapter::WorkQueueCodec {
public:
    SendCodec(OcrdmaFormats& owner, RingLayout ring, const QpInfo& qp, std::uint32_t push_offset)
        : WorkQueueCodec(std::move(ring)), owner_(owner), qp_(qp) {
        if (raw(qp.handle) >= owner.senders_.size()) owner.senders_.resize(raw(qp.handle) + 1);
        sender() = {push_offset};
        if (push_offset != ocrdma::no_push) owner.push_slots_[push_offset] = {};
    }
    SendCodec(const SendCodec&) = delete;
    SendCodec& operator=(const SendCodec&) = delete;
    ~SendCodec() override { owner_.push_slots_.erase(std::exchange(sender(), {}).push_offset); }

    void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) override {
        if (index == 0) sender().unreported.reset();
        const auto header = load<ocrdma::Header>(descriptor.data());
        const auto flag = [&](std::uint32_t bit, std::uint8_t meaning) {
            return (header.flags & bit) != 0 ? meaning : 0;
        };
        SendRequest& request = out.request;
        request.id = index % layout.slots;
        request.opcode = opcode_of(header);
        request.flags = flag(ocrdma::flags::signalled, send_flags::signalled) |
                        flag(ocrdma::flags::fence, send_flags::fence) |
                        flag(ocrdma::flags::solicited, send_flags::solicited);
        request.immediate = header.immediate;

        const bool has_operands = decode_operands(header, &descriptor[sizeof(header)], request);
        const ConstBytes tail = ocrdma_tail(descriptor, header, has_operands ? 2 : 1);
        if (header.has_sges != 0) return take_ocrdma_sges(tail, qp_.capacity.send_sges, out);
        const std::size_t room = std::min<std::size_t>(tail.size(), qp_.capacity.inline_bytes);
        require(header.length <= room, "inline-size", "{} inline bytes, but the descriptor and its queue allow {}",
                header.length, room);
        request.flags |= send_flags::inline_data;
        request.inline_data = tail.first(header.length);
    }

private:
    Sender& sender() { return owner_.senders_[raw(qp_.handle)]; }

    static Opcode opcode_of(const ocrdma::Header& header) {
        const bool immediate = (header.flags & ocrdma::flags::immediate) != 0;
        switch (static_cast<ocrdma::Operation>(header.operation)) {
        case ocrdma::Operation::send: return immediate ? Opcode::send_with_immediate : Opcode::send;
        case ocrdma::Operation::write: return immediate ? Opcode::write_with_immediate : Opcode::write;
        case ocrdma::Operation::read: return Opcode::read;
        }
        device::refuse(Error::invalid, "descriptor-opcode", "{:#x} is no send opcode", std::uint32_t{header.operation});
    }

    bool decode_operands(const ocrdma::Header& header, const std::uint8_t* operands, SendRequest& request) const {
        if (header.operation != raw(ocrdma::Operation::send)) {
            const Sge remote = ocrdma::sge_of(load<ocrdma::Segment>(operands));
            request.remote_address = remote.address;
            request.remote_key = remote.key;
            return true;
        }
        if (qp_.type == QpType::rc) return false;
        const auto datagram = load<ocrdma::DatagramSegment>(operands);
        request.datagram = {owner_.addresses_.at(datagram.address_handle, qp_.context),
                            QpNumber{datagram.destination_qp & 0xffffff}, datagram.qkey};
        return true;
    }

    OcrdmaFormats& owner_;
    QpInfo qp_;
};

class OcrdmaFormats::CompletionCodec final : public adapter::CompletionCodec {
public:
    CompletionCodec(OcrdmaFormats& owner, RingLayout ring) : adapter::CompletionCodec(std::move(ring)), owner_(owner) {}

    void encode(const adapter::CompletionRecord& record, EntrySink& sink) override {
        const Completion& completion = record.completion;
        if (completion.is_receive()) return put(receive_entry(record), record.qp, sink);

        std::optional<std::uint32_t>& unreported = owner_.senders_[raw(record.qp.handle)].unreported;
        // Software charges an error to its oldest request, so it must first hear of those that succeeded.
        if (completion.status != Status::success && unreported)
            put({.slot_or_immediate = *unreported}, record.qp, sink);
        unreported = record.signalled ? std::nullopt : std::optional(record.slot);
        if (!record.signalled) return;
        ocrdma::CompletionEntry entry{record.slot, completion.length};
        entry.detail = raw(completion.status) << ocrdma::status_shift;
        put(entry, record.qp, sink);
    }

private:
    static ocrdma::CompletionEntry receive_entry(const adapter::CompletionRecord& record) {
        const Completion& completion = record.completion;
        ocrdma::CompletionEntry entry{.slot_or_immediate = completion.immediate,
                                      .length = completion.length,
                                      .tag = static_cast<std::uint16_t>(completion.id),
                                      .is_receive = 1};
        if (completion.opcode == Opcode::receive_write_with_immediate) {
            entry.write_with_immediate = 1;
        } else if ((completion.flags & completion_flags::has_immediate) != 0) {
            entry.send_with_immediate = 1;
        }
        if (record.qp.type == QpType::rc) {
            entry.detail = raw(completion.status) << ocrdma::status_shift;
        } else {
            entry.length = completion.length << ocrdma::datagram_length_shift | completion.pkey_index;
            entry.detail = raw(completion.source_qp);
            entry.datagram_status =
                raw(completion.status <= Status::bad_response ? completion.status : Status::local_qp_operation_error);
        }
        return entry;
    }

    void put(ocrdma::CompletionEntry entry, const QpInfo& qp, EntrySink& sink) const {
        entry.qp_number = static_cast<std::uint16_t>(raw(qp.number));
        entry.phase = native::phase_of(sink.next_index(), layout.slots);
        store(sink.append().data(), entry);
    }

    OcrdmaFormats& owner_;
};

pcie::Identity OcrdmaFormats::identity() {
    return {.vendor = ocrdma::vendor_id, .device = ocrdma::device_id, .subsystem = 1, .class_code = 0x020000};
}

Capabilities OcrdmaFormats::limit(Capabilities wanted) const {
    wanted.features &= features::multicast;
    wanted.max_qps = std::min(wanted.max_qps, ocrdma::max_qps);
    wanted.max_cqs = std::min(wanted.max_cqs, ocrdma::max_cqs);
    wanted.max_srqs = std::min(wanted.max_srqs, ocrdma::shared_queue_bit);
    wanted.max_cq_entries = std::bit_floor(std::min(wanted.max_cq_entries, ocrdma::max_cq_entries));
    wanted.max_queue_requests = std::bit_floor(wanted.max_queue_requests + 1) - 1;
    wanted.max_sges = std::min(wanted.max_sges, ocrdma::max_sges);
    wanted.max_inline_bytes = std::min(wanted.max_inline_bytes, ocrdma::max_inline_bytes);
    wanted.max_address_handles = std::min(wanted.max_address_handles, ocrdma::max_address_handles);
    return wanted;
}

bool OcrdmaFormats::take_push(std::uint64_t offset, ConstBytes data) {
    const auto next = push_slots_.upper_bound(offset);
    if (next == push_slots_.begin()) return false;
    auto& [start, slot] = *std::prev(next);
    const std::uint64_t position = offset - start;
    if (position + data.size() > slot.bytes.size()) return false;
    std::ranges::copy(data, &slot.bytes[position]);
    slot.written |= ~(~decltype(slot.written){} << data.size()) << position;
    return true;
}

ConstBytes OcrdmaFormats::claim_push(std::uint32_t qp) {
    const auto found = qp < senders_.size() ? push_slots_.find(senders_[qp].push_offset) : push_slots_.end();
    if (found == push_slots_.end()) return {};
    PushSlot& slot = found->second;
    const std::size_t size = std::size_t{load<ocrdma::Header>(slot.bytes.data()).size} * ocrdma::Header::size_unit;
    const auto missing = ~std::exchange(slot.written, {});
    const bool whole =
        size >= sizeof(ocrdma::Header) && size <= slot.bytes.size() && (missing << (slot.bytes.size() - size)).none();
    return whole ? ConstBytes(slot.bytes) : ConstBytes{};
}

void OcrdmaFormats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    if (take_push(offset, data)) return;
    Doorbell& doorbell = out.emplace_back(ocrdma_doorbell(offset, data));
    if (doorbell.kind == Doorbell::Kind::send) doorbell.pushed = claim_push(doorbell.handle);
}

void OcrdmaFormats::foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    const auto next = push_slots_.upper_bound(offset);
    const bool is_push = next != push_slots_.begin() && offset - std::prev(next)->first < ocrdma::send_slot_size;
    if (!is_push) out.push_back(ocrdma_doorbell(offset, data));
}

std::unique_ptr<adapter::WorkQueueCodec> OcrdmaFormats::open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                                        PageList pages) {
    const std::uint64_t start = spec.options;
    if (start != ocrdma::no_push) {
        const auto next = push_slots_.lower_bound(start + ocrdma::send_slot_size);
        const bool is_free = next == push_slots_.begin() || std::prev(next)->first + ocrdma::send_slot_size <= start;
        require(is_free && start % page_size + ocrdma::send_slot_size <= page_size, "ring-geometry",
                "a push slot at {:#x} would overlap another, or cross a page", start);
    }
    return std::make_unique<SendCodec>(*this, ocrdma_layout(spec, std::move(pages), ocrdma::send_slot_size), qp,
                                       spec.options);
}

std::unique_ptr<adapter::WorkQueueCodec> OcrdmaFormats::open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                           PageList pages) {
    return std::make_unique<OcrdmaReceiveCodec>(spec, std::move(pages), qp.capacity.receive_sges);
}

std::unique_ptr<adapter::WorkQueueCodec>
OcrdmaFormats::open_shared_queue(SrqHandle /*srq*/, const command::CreateSrq& command, PageList pages) {
    return std::make_unique<OcrdmaReceiveCodec>(command.ring, std::move(pages), command.attributes.sges);
}

std::unique_ptr<adapter::CompletionCodec>
OcrdmaFormats::open_completion_queue(CqHandle /*cq*/, ContextHandle /*context*/, const RingSpec& spec, PageList pages) {
    return std::make_unique<CompletionCodec>(*this,
                                             ocrdma_layout(spec, std::move(pages), sizeof(ocrdma::CompletionEntry)));
}

} // namespace rnicsim::interfaces
