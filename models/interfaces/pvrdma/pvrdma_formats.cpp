/// PVRDMA's rings, doorbells, descriptors and completions.
#include <rnicsim/interfaces/pvrdma/pvrdma_formats.hpp>

#include <rnicsim/abi/pvrdma.hpp>

namespace rnicsim::interfaces {
namespace {

class PvrdmaSendCodec final : public adapter::WorkQueueCodec {
public:
    PvrdmaSendCodec(RingLayout ring, const QpInfo& qp)
        : WorkQueueCodec(std::move(ring)), max_sges_(qp.capacity.send_sges), datagram_(qp.type != QpType::rc),
          kernel_(qp.context == kernel_context) {}

    // The provider leaves stale bytes in the fields that an opcode does not use, so only those that it does are read.
    void decode(ConstBytes descriptor, std::uint64_t /*index*/, Descriptor& out) override {
        const auto header = load<pvrdma::SendHeader>(descriptor.data());
        SendRequest& request = out.request;
        request.id = header.id;
        request.opcode = opcode_of(header.opcode);
        // The inline flag comes with ordinary SGEs.
        request.flags = header.flags & (send_flags::fence | send_flags::signalled | send_flags::solicited);
        request.immediate = big_endian(header.immediate);
        request.invalidate_key = MemoryKey{header.immediate};
        decode_operands(header.operands.data(), request);
        if (request.opcode == Opcode::local_invalidate || request.opcode == Opcode::fast_register) return;
        take_sges(descriptor.subspan(sizeof(header)), header.sges, max_sges_, out);
    }

private:
    Opcode opcode_of(std::uint32_t code) const {
        if (code <= raw(Opcode::fetch_add)) return static_cast<Opcode>(code);
        const auto* entry = std::ranges::find(pvrdma::kernel_opcodes, code, &std::pair<Opcode, std::uint32_t>::second);
        require(kernel_ && entry != pvrdma::kernel_opcodes.end(), "descriptor-opcode",
                "opcode {} is not one that {} QP can use", code, kernel_ ? "a kernel" : "a user's");
        return entry->first;
    }

    void decode_operands(const std::uint8_t* bytes, SendRequest& request) const {
        if (datagram_) {
            const auto to = load<pvrdma::DatagramAddress>(bytes);
            request.datagram = {{to.destination, to.level_class_flow & 0xfffff, to.destination_mac, to.source_gid_index,
                                 to.hop_limit, static_cast<std::uint8_t>(to.level_class_flow >> 20),
                                 static_cast<std::uint8_t>(to.level_class_flow >> 28), StaticRate{to.rate}},
                                to.qp,
                                to.qkey};
        } else if (request.opcode == Opcode::compare_swap || request.opcode == Opcode::fetch_add) {
            const auto atomic = load<pvrdma::AtomicAccess>(bytes);
            request.remote_address = atomic.address;
            request.remote_key = atomic.key;
            request.compare = atomic.compare_or_add;
            request.swap_or_add = request.opcode == Opcode::fetch_add ? atomic.compare_or_add : atomic.swap;
        } else if (request.opcode == Opcode::fast_register) {
            const auto registration = load<pvrdma::FastRegistration>(bytes);
            request.binding = {.key = registration.key,
                               .address = registration.address,
                               .length = registration.length,
                               .access = registration.access,
                               .page_shift = static_cast<std::uint8_t>(std::min(registration.page_shift, 255U)),
                               .directory = {registration.directory, registration.pages}};
        } else {
            const auto remote = load<pvrdma::RemoteAccess>(bytes);
            request.remote_address = remote.address;
            request.remote_key = remote.key;
        }
    }

    std::uint32_t max_sges_;
    bool datagram_;
    bool kernel_;
};

class PvrdmaCompletionCodec final : public adapter::CompletionCodec {
public:
    PvrdmaCompletionCodec(RingLayout ring, bool kernel, bool numbers_are_handles)
        : CompletionCodec(std::move(ring)), kernel_(kernel), numbers_are_handles_(numbers_are_handles) {}

    void encode(const adapter::CompletionRecord& record, EntrySink& sink) override {
        if (!record.signalled) return;
        const Completion& completion = record.completion;
        const auto* opcode =
            std::ranges::find(pvrdma::completion_opcodes, completion.opcode, &std::pair<Opcode, std::uint32_t>::first);
        // The provider passes flags on unchanged, and libibverbs gives the higher ones other meanings.
        std::uint32_t flags = completion.flags & (completion_flags::has_grh | completion_flags::has_immediate);
        const bool invalidated = (completion.flags & completion_flags::has_invalidated_key) != 0;
        if (kernel_ && invalidated) flags |= completion_flags::has_invalidated_key;
        if (kernel_ && (flags & completion_flags::has_grh) != 0) flags |= pvrdma::has_network_type;

        store(
            sink.append().data(),
            pvrdma::CompletionEntry{.id = completion.id,
                                    .qp = numbers_are_handles_ ? raw(record.qp.number) : raw(completion.qp),
                                    .opcode = opcode != pvrdma::completion_opcodes.end() ? opcode->second : 0,
                                    .status = raw(completion.status),
                                    .length = completion.length,
                                    .immediate = invalidated ? completion.immediate : big_endian(completion.immediate),
                                    .source_qp = completion.source_qp,
                                    .flags = flags,
                                    .pkey_index = completion.pkey_index,
                                    .service_level = completion.service_level,
                                    .port = 1,
                                    .source_mac = completion.source_mac,
                                    .network = completion.network});
    }

private:
    bool kernel_;
    bool numbers_are_handles_;
};

struct DoorbellBit {
    std::uint32_t offset;
    std::uint32_t bit;
    Doorbell::Kind kind;
};

constexpr std::array doorbell_bits{
    DoorbellBit{pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_send, Doorbell::Kind::send},
    DoorbellBit{pvrdma::doorbell::qp_offset, pvrdma::doorbell::qp_receive, Doorbell::Kind::receive},
    DoorbellBit{pvrdma::doorbell::cq_offset, pvrdma::doorbell::cq_arm_solicited, Doorbell::Kind::arm_solicited},
    DoorbellBit{pvrdma::doorbell::cq_offset, pvrdma::doorbell::cq_arm, Doorbell::Kind::arm},
    DoorbellBit{pvrdma::doorbell::cq_offset, pvrdma::doorbell::cq_poll, Doorbell::Kind::poll},
    DoorbellBit{pvrdma::doorbell::srq_offset, pvrdma::doorbell::srq_receive, Doorbell::Kind::shared_receive},
};

} // namespace

pcie::Identity PvrdmaFormats::identity() {
    return {.vendor = pvrdma::vendor_id, .device = pvrdma::device_id, .subsystem = 1};
}

Capabilities PvrdmaFormats::limit(Capabilities wanted) const {
    wanted.features &= features::atomics | features::fast_registration;
    wanted.max_windows = wanted.max_multicast_groups = wanted.max_group_members = wanted.max_inline_bytes = 0;
    wanted.max_contexts = std::bit_floor(wanted.max_contexts);
    wanted.max_qps = std::min(wanted.max_qps, 0xffffU - names_.unused_numbers()); // the provider keeps it in 16 bits
    wanted.max_mr_size = std::min(wanted.max_mr_size, pvrdma::max_directory_pages * page_size);
    wanted.max_cq_entries = std::min(wanted.max_cq_entries, 1U << 22);
    wanted.max_fast_register_pages = std::min(wanted.max_fast_register_pages, 128U);
    return wanted;
}

RingLayout PvrdmaFormats::layout_of(const RingSpec& spec, PageList pages, std::uint32_t indices_offset) {
    require_binary_size(spec);
    RingLayout layout(spec, std::move(pages), 2ULL * spec.slots);
    layout.producer_index = layout.pages.front() + indices_offset;
    layout.consumer_index = *layout.producer_index + sizeof(std::uint32_t);
    return layout;
}

void PvrdmaFormats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    require(data.size() == 4, "doorbell-format", "a doorbell is a write of 4 bytes, not {}", data.size());
    const auto value = load<std::uint32_t>(data.data());
    const std::uint32_t name = value & pvrdma::doorbell::handle_mask;
    for (const DoorbellBit& entry : doorbell_bits) {
        if (entry.offset != offset % page_size || (value & entry.bit) == 0) continue;
        const bool for_qp = entry.offset == pvrdma::doorbell::qp_offset;
        out.push_back({.kind = entry.kind, .handle = for_qp ? raw(names_.handle_of(name)) : name});
    }
    require(!out.empty(), "doorbell-format", "{:#010x} sets no bit that has a meaning at this offset", value);
}

std::unique_ptr<adapter::WorkQueueCodec> PvrdmaFormats::open_send_queue(const QpInfo& qp, const RingSpec& spec,
                                                                        PageList pages) {
    auto codec = std::make_unique<PvrdmaSendCodec>(layout_of(spec, std::move(pages), pvrdma::send_indices_offset), qp);
    names_.add(qp);
    return codec;
}

std::unique_ptr<adapter::WorkQueueCodec> PvrdmaFormats::open_receive_queue(const QpInfo& qp, const RingSpec& spec,
                                                                           PageList pages) {
    return std::make_unique<PlainReceiveCodec>(layout_of(spec, std::move(pages), pvrdma::other_indices_offset),
                                               qp.capacity.receive_sges);
}

std::unique_ptr<adapter::WorkQueueCodec>
PvrdmaFormats::open_shared_queue(SrqHandle /*srq*/, const command::CreateSrq& command, PageList pages) {
    return std::make_unique<PlainReceiveCodec>(layout_of(command.ring, std::move(pages), pvrdma::other_indices_offset),
                                               command.attributes.sges);
}

std::unique_ptr<adapter::CompletionCodec> PvrdmaFormats::open_completion_queue(CqHandle /*cq*/, ContextHandle context,
                                                                               const RingSpec& spec, PageList pages) {
    return std::make_unique<PvrdmaCompletionCodec>(layout_of(spec, std::move(pages), pvrdma::other_indices_offset),
                                                   context == kernel_context, names_.by_number());
}

} // namespace rnicsim::interfaces
