#include <rnicsim/interfaces/pvrdma/pvrdma_mailbox.hpp>

#include <rnicsim/abi/port_speed.hpp>
#include <rnicsim/abi/pvrdma_commands.hpp>
#include <rnicsim/interfaces/pvrdma/pvrdma_formats.hpp>

namespace rnicsim::interfaces {
namespace {

/// A ring whose slots start after the state page, or after `pages_before` more.
RingSpec ring_after_state_page(BusAddress directory, std::uint32_t pages, std::uint32_t slots, std::uint32_t stride,
                               std::uint32_t pages_before = 0) {
    require(pages <= pvrdma::max_directory_pages, "size-limit", "a page directory holds {} pages at most, not {}",
            pvrdma::max_directory_pages, pages);
    return {.directory = {directory, pages},
            .offset = static_cast<std::uint32_t>((1 + pages_before) * page_size),
            .slots = slots,
            .stride = stride};
}

RingSpec event_ring_spec(const pvrdma::RingPages& ring, std::uint32_t stride) {
    return ring_after_state_page(ring.directory, ring.pages, pvrdma::usable_event_slots(ring.pages, stride), stride);
}

command::CreateMr decode_create_mr(const pvrdma::CreateMr& create) {
    const MrKind kind = (create.flags & pvrdma::CreateMr::physical) != 0        ? MrKind::physical
                        : (create.flags & pvrdma::CreateMr::fast_register) != 0 ? MrKind::fast_register
                                                                                : MrKind::paged;
    require(create.pages <= pvrdma::max_directory_pages, "size-limit",
            "a page directory holds {} pages at most, not {}", pvrdma::max_directory_pages, create.pages);
    return {.directory = {create.directory, create.pages},
            .address = create.address,
            .length = create.length,
            .first_byte_offset = static_cast<std::uint32_t>(create.address % page_size),
            .pd = create.pd,
            .access = create.access,
            .kind = kind};
}

command::CreateQp decode_create_qp(const pvrdma::CreateQp& create) {
    const QpCapacity& capacity = create.capacity;
    const bool has_srq = (create.has_srq & 0xff) != 0;
    command::CreateQp command{
        .send_ring = ring_after_state_page(create.directory, create.pages, capacity.send_requests,
                                           pvrdma::send_stride(capacity.send_sges)),
        .receive_ring = ring_after_state_page(create.directory, create.pages, has_srq ? 0 : capacity.receive_requests,
                                              pvrdma::receive_stride(capacity.receive_sges), create.send_pages),
        .pd = create.pd,
        .send_cq = create.send_cq,
        .receive_cq = create.receive_cq,
        .srq = has_srq ? create.srq : no_srq,
        .capacity = capacity,
        .type = create.type,
        .signal_all = create.signal_all};
    command.capacity.inline_bytes = 0;
    require(capacity.send_requests != 0, "ring-geometry", "a send queue cannot have 0 slots");
    require(std::uint64_t{capacity.send_requests} * command.send_ring.stride <= create.send_pages * page_size,
            "ring-pages", "{} send slots of {} bytes do not fit the {} pages before the receive queue",
            capacity.send_requests, command.send_ring.stride, create.send_pages);
    return command;
}

pvrdma::PortState encode_port(const PortAttributes& port) {
    constexpr std::uint32_t connection_manager = 1U << 16;
    constexpr std::uint32_t ip_based_gids = 1U << 26;
    constexpr std::uint8_t link_up = 5;
    constexpr std::uint8_t link_disabled = 3;
    const PortSpeed speed = port_speed_of(port.bits_per_second);
    return {.state = port.active != 0 ? pvrdma::port_active : pvrdma::port_down,
            .max_mtu = pvrdma::mtu_code(port.max_mtu),
            .active_mtu = pvrdma::mtu_code(port.active_mtu),
            .gid_table_size = port.gid_table_size,
            .flags = connection_manager | ip_based_gids,
            .max_message_bytes = port.max_message_bytes,
            .bad_pkeys = port.bad_pkeys,
            .bad_qkeys = port.bad_qkeys,
            .pkey_table_size = port.pkey_table_size,
            .virtual_lanes = 1,
            .width = speed.width,
            .speed = speed.speed,
            .physical_state = port.active != 0 ? link_up : link_disabled};
}

class PvrdmaEventCodec final : public adapter::EventCodec {
public:
    PvrdmaEventCodec(RingLayout ring, const QpNames& names) : EventCodec(std::move(ring)), names_(names) {}

    using EventCodec::encode;
    void encode(const AsyncEvent& event, EntrySink& sink) override {
        const bool about_qp = (event.type >= EventType::qp_fatal && event.type <= EventType::send_queue_drained) ||
                              event.type == EventType::last_request_reached;
        EventCodec::encode(about_qp ? AsyncEvent{event.type, names_.name_of(QpHandle{event.subject})} : event, sink);
    }

private:
    const QpNames& names_;
};

} // namespace

std::uint64_t PvrdmaMailbox::frame_number(std::uint64_t field) const {
    return version_ < pvrdma::wide_frame_version ? field & 0xffffffff : field;
}

std::size_t PvrdmaMailbox::shared_region_size() const { return sizeof(pvrdma::SharedRegion); }
std::size_t PvrdmaMailbox::command_size() const { return pvrdma::command_slot_size; }

SharedRegion PvrdmaMailbox::decode_shared_region(ConstBytes region) {
    const auto fields = load<pvrdma::SharedRegion>(region.data());
    kernel_doorbell_frame_ = frame_number(fields.kernel_doorbell_frame);
    return {fields.command_slot, fields.reply_slot, event_ring_spec(fields.async_ring, sizeof(AsyncEvent)),
            event_ring_spec(fields.notification_ring, sizeof(CqHandle))};
}

std::vector<std::uint8_t> PvrdmaMailbox::encode_capabilities(const Capabilities& capabilities) const {
    constexpr std::uint32_t counts_bad_keys = 1U << 1 | 1U << 2;
    constexpr std::uint32_t takes_current_state = 1U << 7;
    const bool atomics = (capabilities.features & features::atomics) != 0;
    const bool fast_registration = (capabilities.features & features::fast_registration) != 0;
    const pvrdma::DeviceCaps caps{
        .firmware_version = 1ULL << 32,
        .node_guid = big_endian(capabilities.node_guid),
        .system_image_guid = big_endian(capabilities.node_guid),
        .max_mr_size = capabilities.max_mr_size,
        .page_sizes = page_size,
        .vendor = pvrdma::vendor_id,
        .part = pvrdma::device_id,
        .hardware_version = 1,
        .max_qp = capabilities.max_qps + names_.unused_numbers(),
        .max_qp_requests = capabilities.max_queue_requests,
        .flags = counts_bad_keys | takes_current_state,
        .max_sge = capabilities.max_sges,
        .max_read_sge = capabilities.max_sges,
        .max_cq = capabilities.max_cqs,
        .max_cq_entries = capabilities.max_cq_entries,
        .max_mr = capabilities.max_mrs,
        .max_pd = capabilities.max_pds,
        .max_reads_incoming = capabilities.max_reads,
        .max_reads_in_total = capabilities.max_reads * capabilities.max_qps,
        .max_reads_outgoing = capabilities.max_reads,
        .max_ah = capabilities.max_address_handles,
        .max_srq = capabilities.max_srqs,
        .max_srq_requests = capabilities.max_queue_requests,
        .max_srq_sge = capabilities.max_sges,
        .doorbell_pages = capabilities.max_contexts,
        .gid_table_size = capabilities.gid_table_size,
        .max_pkeys = 1,
        .ack_delay = 4,
        .ports = 1,
        .atomic_operations = static_cast<std::uint8_t>(atomics ? 0b11 : 0),
        .memory_extensions = static_cast<std::uint8_t>(fast_registration ? 0b111 : 0),
        .gid_types = version_ == pvrdma::first_version ? pvrdma::gid_roce_v1 : pvrdma::gid_roce_v2,
        .max_fast_register_pages = fast_registration ? capabilities.max_fast_register_pages : 0};
    std::vector<std::uint8_t> bytes;
    append_bytes(bytes, caps);
    return bytes;
}

Command PvrdmaMailbox::decode_command(ConstBytes slot) const {
    using pvrdma::Code;
    const Code code = load<pvrdma::CommandHeader>(slot.data()).code;
    const std::uint8_t* body = &slot[sizeof(pvrdma::CommandHeader)];
    const auto handle = load<std::uint32_t>(body);
    switch (code) {
    case Code::query_port: return command::QueryPort{body[0]};
    case Code::query_pkey: return command::QueryPkey{body[0], body[1]};
    case Code::create_context: {
        const std::uint64_t page = frame_number(load<std::uint64_t>(body)) - kernel_doorbell_frame_;
        return command::CreateContext{static_cast<std::uint32_t>(std::min<std::uint64_t>(page, 0xffffffff))};
    }
    case Code::destroy_context: return command::DestroyContext{ContextHandle{handle}};
    case Code::create_pd: return command::CreatePd{ContextHandle{handle}};
    case Code::destroy_pd: return command::DestroyPd{PdHandle{handle}};
    case Code::create_mr: return decode_create_mr(load<pvrdma::CreateMr>(body));
    case Code::destroy_mr: return command::DestroyMr{MrHandle{handle}};
    case Code::create_cq: {
        const auto create = load<pvrdma::CreateCq>(body);
        return command::CreateCq{
            ring_after_state_page(create.directory, create.pages, create.entries, sizeof(pvrdma::CompletionEntry)),
            create.context};
    }
    case Code::resize_cq: device::refuse(Error::unsupported, "feature-not-offered", "RESIZE_CQ names no new ring");
    case Code::destroy_cq: return command::DestroyCq{CqHandle{handle}};
    case Code::create_srq: {
        const auto create = load<pvrdma::CreateSrq>(body);
        if ((create.type & 0xff) != 0)
            device::refuse(Error::unsupported, "feature-not-offered", "this adapter offers only basic SRQs");
        return command::CreateSrq{ring_after_state_page(create.directory, create.pages, create.attributes.requests,
                                                        pvrdma::receive_stride(create.attributes.sges)),
                                  create.pd, create.attributes};
    }
    case Code::modify_srq: {
        const auto modify = load<pvrdma::ModifySrq>(body);
        return command::ModifySrq{modify.srq, modify.changes, modify.attributes.limit};
    }
    case Code::query_srq: return command::QuerySrq{SrqHandle{handle}};
    case Code::destroy_srq: return command::DestroySrq{SrqHandle{handle}};
    case Code::create_qp: return decode_create_qp(load<pvrdma::CreateQp>(body));
    case Code::modify_qp: {
        const auto modify = load<pvrdma::ModifyQp>(body);
        return command::ModifyQp{names_.handle_of(modify.qp), modify.mask, pvrdma::to_neutral(modify.fields)};
    }
    case Code::query_qp: return command::QueryQp{names_.handle_of(handle)};
    case Code::destroy_qp: return command::DestroyQp{names_.handle_of(handle)};
    case Code::create_bind: {
        const auto bind = load<pvrdma::CreateBind>(body);
        const bool first_version = (bind.gid_type & 0xff) == pvrdma::gid_roce_v1 || version_ == pvrdma::first_version;
        return command::BindGid{bind.index,
                                {.gid = bind.gid, .type = first_version ? GidType::roce_v1 : GidType::roce_v2}};
    }
    case Code::destroy_bind: return command::UnbindGid{handle};
    }
    device::refuse(Error::invalid, "command-unknown", "{} is no command's code", raw(code));
}

EncodedReply PvrdmaMailbox::encode_reply(ConstBytes slot, const Reply& reply) const {
    using pvrdma::Code;
    const auto header = load<pvrdma::CommandHeader>(slot.data());
    EncodedReply encoded{.interrupt = reply.error == Error::none && pvrdma::is_awaited(header.code)};
    std::vector<std::uint8_t>& bytes = encoded.bytes;
    append_bytes(bytes, pvrdma::ReplyHeader{header.cookie, raw(header.code) | pvrdma::reply_bit, raw(reply.error)});
    if (reply.error != Error::none) return encoded;

    switch (header.code) {
    case Code::query_port: append_bytes(bytes, encode_port(reply.port)); break;
    case Code::query_pkey: append_bytes(bytes, reply.pkey); break;
    case Code::create_mr:
        append_bytes(bytes, pvrdma::MrCreated{reply.handle, reply.local_key, reply.remote_key});
        break;
    case Code::create_cq:
        append_bytes(bytes, pvrdma::CqCreated{reply.handle, load<pvrdma::CreateCq>(&slot[sizeof(header)]).entries});
        break;
    case Code::create_qp:
        if (names_.by_number()) {
            append_bytes(bytes, pvrdma::OldQpCreated{reply.qp_number, reply.capacity});
        } else {
            append_bytes(bytes, pvrdma::QpCreated{reply.qp_number, reply.handle, reply.capacity});
        }
        break;
    case Code::query_qp: append_bytes(bytes, pvrdma::from_neutral(reply.qp, reply.capacity)); break;
    case Code::query_srq: append_bytes(bytes, reply.srq); break;
    default: append_bytes(bytes, reply.handle);
    }
    return encoded;
}

std::unique_ptr<adapter::EventCodec> PvrdmaMailbox::open_event_ring(const RingSpec& spec, PageList pages) const {
    return std::make_unique<PvrdmaEventCodec>(
        PvrdmaFormats::layout_of(spec, std::move(pages), pvrdma::other_indices_offset), names_);
}

} // namespace rnicsim::interfaces
