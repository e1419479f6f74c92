/// Descriptors and completions.
#include <rnicsim/interfaces/ionic/ionic_queues.hpp>

namespace rnicsim::interfaces {
namespace {

RingLayout ionic_layout(const RingSpec& spec, PageList pages, std::uint32_t least_stride, std::uint32_t most_stride) {
    require_binary_size(spec);
    require(spec.slots >= 2 && spec.slots <= ionic::max_slots && std::has_single_bit(spec.stride) &&
                spec.stride >= least_stride && spec.stride <= most_stride,
            "ring-geometry", "this ring has 2 to {} slots of {} to {} bytes, both powers of two; not {} of {}",
            ionic::max_slots, least_stride, most_stride, spec.slots, spec.stride);
    return {spec, std::move(pages), spec.slots};
}

void take_ionic_sges(ConstBytes descriptor, std::uint32_t most, Descriptor& out) {
    const auto header = load<ionic::Header>(descriptor.data());
    const bool has_lengths = (big_endian(header.flags) & (ionic::flags::lengths_32 | ionic::flags::lengths_16)) != 0;
    take_sges(descriptor.subspan(ionic::payload_offset + (has_lengths ? ionic::length_table_size : 0)), header.sges,
              most, out);
    for (Sge& sge : out.sges) sge = ionic::swapped(sge);
}

/// Holds a work queue's place in the controller memory, and its QP's number for the doorbells.
class IonicQueueCodec : public adapter::WorkQueueCodec {
public:
    IonicQueueCodec(IonicTables& tables, const QpInfo& info, const RingSpec& spec, PageList pages,
                    ionic::QueueType type)
        : WorkQueueCodec(ionic_layout(spec, std::move(pages), ionic::min_stride, ionic::max_stride)), shared(tables),
          qp(info), offset_(ionic::ring_options::offset_of(spec.options)) {
        if ((spec.options & ionic::ring_options::in_controller) != 0)
            resident = shared.memory.place(spec, type, qp.number);
        shared.handles[qp.number] = qp.handle;
    }
    IonicQueueCodec(const IonicQueueCodec&) = delete;
    IonicQueueCodec& operator=(const IonicQueueCodec&) = delete;
    ~IonicQueueCodec() override {
        if (!resident.empty()) shared.memory.release(offset_);
        shared.handles.erase(qp.number);
    }

protected:
    IonicTables& shared;
    QpInfo qp;

private:
    std::uint32_t offset_;
};

class IonicReceiveCodec final : public IonicQueueCodec {
public:
    using IonicQueueCodec::IonicQueueCodec;

    void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) override {
        out.request.id = index % layout.slots;
        take_ionic_sges(descriptor, qp.capacity.receive_sges, out);
    }
};

class IonicSendCodec final : public IonicQueueCodec {
public:
    using IonicQueueCodec::IonicQueueCodec;

    void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) override {
        if (index == 0) shared.sequences[raw(qp.handle)] = {};
        const auto header = load<ionic::Header>(descriptor.data());
        const auto flag = [&](std::uint16_t bit, std::uint8_t meaning) {
            return (big_endian(header.flags) & bit) != 0 ? meaning : 0;
        };
        SendRequest& request = out.request;
        request.id = index % layout.slots;
        request.opcode = opcode_of(header.operation);
        request.flags = flag(ionic::flags::fence, send_flags::fence) |
                        flag(ionic::flags::solicited, send_flags::solicited) |
                        flag(ionic::flags::signalled, send_flags::signalled) |
                        flag(ionic::flags::inline_data, send_flags::inline_data);
        request.immediate = big_endian(header.immediate);
        request.invalidate_key = MemoryKey{request.immediate};

        const std::uint8_t* body = &descriptor[sizeof(header)];
        switch (request.opcode) {
        case Opcode::local_invalidate: return;
        case Opcode::bind_window: return decode_bind(header, load<ionic::BindBody>(body), request.binding);
        case Opcode::compare_swap:
        case Opcode::fetch_add: return decode_atomic(load<ionic::AtomicBody>(body), out);
        default: return decode_transfer(descriptor, out);
        }
    }

private:
    Opcode opcode_of(std::uint8_t code) const {
        const ionic::Identity& identity = shared.identity;
        for (std::size_t position = 0; position < identity.opcodes; ++position) {
            const Opcode opcode = ionic::operations[position].opcode;
            if (ionic::code_at(position, identity) == code && opcode != Opcode::fast_register) return opcode;
        }
        device::refuse(Error::invalid, "descriptor-opcode", "{:#x} is not among the send opcodes offered in version {}",
                       code, identity.version);
    }

    static void decode_bind(const ionic::Header& header, const ionic::BindBody& body, KeyBinding& binding) {
        binding.key = MemoryKey{(big_endian(header.immediate) & ~0xffU) | header.sges};
        binding.region_key = MemoryKey{big_endian(body.region_key)};
        binding.address = big_endian(body.address);
        binding.length = big_endian(body.length);
        binding.access = big_endian(body.access) & (rights::all | rights::zero_based);
    }

    void decode_atomic(const ionic::AtomicBody& body, Descriptor& out) const {
        SendRequest& request = out.request;
        request.remote_address = big_endian(body.address);
        request.remote_key = MemoryKey{big_endian(body.key)};
        request.swap_or_add = big_endian(body.swap_or_add);
        request.compare = big_endian(body.compare);
        const std::uint32_t key = shared.identity.version == 1 ? body.first_version_local_key : body.local_key;
        out.sges.push_back({big_endian(body.local_address), sizeof(std::uint64_t), MemoryKey{big_endian(key)}});
    }

    void decode_transfer(ConstBytes descriptor, Descriptor& out) const {
        SendRequest& request = out.request;
        const auto body = load<ionic::RemoteBody>(&descriptor[sizeof(ionic::Header)]);
        if (qp.type == QpType::rc) {
            request.remote_address = big_endian(body.address);
            request.remote_key = MemoryKey{big_endian(body.key)};
        } else {
            const auto datagram = std::bit_cast<ionic::DatagramBody>(body);
            request.datagram = {shared.addresses.at(big_endian(datagram.address_handle), qp.context),
                                QpNumber{big_endian(datagram.destination_qp) & 0xffffff}, big_endian(datagram.qkey)};
        }
        if ((request.flags & send_flags::inline_data) == 0)
            return take_ionic_sges(descriptor, qp.capacity.send_sges, out);
        const ConstBytes payload = descriptor.subspan(ionic::payload_offset);
        const std::size_t room = std::min<std::size_t>(payload.size(), qp.capacity.inline_bytes);
        const std::uint32_t length = big_endian(body.length);
        require(length <= room, "inline-size", "{} inline bytes, but the queue was created for {}", length, room);
        request.inline_data = payload.first(length);
    }
};

class IonicCompletionCodec final : public adapter::CompletionCodec {
public:
    IonicCompletionCodec(IonicTables& shared, RingLayout ring)
        : adapter::CompletionCodec(std::move(ring)), shared_(shared) {}

    void encode(const adapter::CompletionRecord& record, EntrySink& sink) override {
        const Completion& completion = record.completion;
        const Status status = completion.status;
        if (completion.is_receive()) {
            return put(receive_entry(record), ionic::EntryType::receive, record, status, sink);
        }
        IonicTables::Sequence& sequence = shared_.sequences[raw(record.qp.handle)];
        const auto acknowledge = [&](Status outcome) {
            sequence.reported = sequence.completed;
            put(ionic::SendEntry{.sequence_number = big_endian(sequence.completed)}, ionic::EntryType::acknowledged,
                record, outcome, sink);
        };
        const bool reached_peer = status == Status::success || status >= Status::remote_invalid_request;
        if (reached_peer && ionic::is_acknowledged(completion.opcode, record.qp.type)) {
            ++sequence.completed;
            if (record.signalled) acknowledge(status);
            return;
        }
        // Software takes requests in order, and needs an entry for each of these even if it is unsignalled.
        if (sequence.reported != sequence.completed) acknowledge(Status::success);
        put(ionic::SendEntry{.slot = record.slot}, ionic::EntryType::local, record, status, sink);
    }

private:
    static ionic::ReceiveEntry receive_entry(const adapter::CompletionRecord& record) {
        using Entry = ionic::ReceiveEntry;
        const Completion& completion = record.completion;
        const auto has = [&](std::uint8_t flag) { return (completion.flags & flag) != 0; };
        ionic::Received kind = ionic::Received::send;
        if (has(completion_flags::has_invalidated_key)) kind = ionic::Received::send_with_invalidate;
        if (has(completion_flags::has_immediate)) kind = ionic::Received::send_with_immediate;
        if (completion.opcode == Opcode::receive_write_with_immediate) kind = ionic::Received::write_with_immediate;
        const std::uint32_t word = std::uint32_t{raw(kind)} << Entry::kind_shift | raw(completion.source_qp) |
                                   (completion.network == NetworkType::ipv4 ? Entry::is_ipv4 : 0) |
                                   (has(completion_flags::has_vlan) ? Entry::has_vlan : 0);
        const auto tag =
            static_cast<std::uint16_t>(completion.service_level << Entry::priority_shift | (completion.vlan & 0xfff));
        return {record.slot, big_endian(word), completion.source_mac, big_endian(tag),
                big_endian(completion.immediate)};
    }

    void put(const auto& body, ionic::EntryType type, const adapter::CompletionRecord& record, Status status,
             EntrySink& sink) const {
        using Tail = ionic::EntryTail;
        const bool failed = status != Status::success;
        const auto code =
            static_cast<std::uint32_t>(std::ranges::find(ionic::statuses, status) - ionic::statuses.begin());
        const std::uint32_t word = raw(record.qp.number) << Tail::qp_shift |
                                   std::uint32_t{raw(type)} << Tail::type_shift | (failed ? Tail::failed : 0) |
                                   ((sink.next_index() & layout.slots) == 0 ? Tail::colour : 0);
        const Bytes entry = sink.append();
        store(entry.data(), body);
        store(&entry[sizeof(body)], Tail{big_endian(failed ? code : record.completion.length), big_endian(word)});
    }

    IonicTables& shared_;
};

} // namespace

std::unique_ptr<adapter::WorkQueueCodec> open_ionic_send_queue(IonicTables& tables, const QpInfo& qp,
                                                               const RingSpec& spec, PageList pages) {
    if (raw(qp.handle) >= tables.sequences.size()) tables.sequences.resize(raw(qp.handle) + 1);
    return std::make_unique<IonicSendCodec>(tables, qp, spec, std::move(pages), ionic::QueueType::send);
}

std::unique_ptr<adapter::WorkQueueCodec> open_ionic_receive_queue(IonicTables& tables, const QpInfo& qp,
                                                                  const RingSpec& spec, PageList pages) {
    return std::make_unique<IonicReceiveCodec>(tables, qp, spec, std::move(pages), ionic::QueueType::receive);
}

std::unique_ptr<adapter::CompletionCodec> open_ionic_completion_queue(IonicTables& tables, const RingSpec& spec,
                                                                      PageList pages) {
    return std::make_unique<IonicCompletionCodec>(
        tables, ionic_layout(spec, std::move(pages), ionic::entry_size, ionic::entry_size));
}

} // namespace rnicsim::interfaces
