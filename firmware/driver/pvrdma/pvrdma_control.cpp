#include <rnicsim/driver/pvrdma/pvrdma_control.hpp>

#include <rnicsim/abi/port_speed.hpp>
#include <rnicsim/abi/pvrdma_commands.hpp>

namespace rnicsim::driver {
namespace {

/// Writes one neutral command into the command slot, and says which code it got, if any.
class PvrdmaEncoder {
public:
    using Code = pvrdma::Code;
    using Result = std::optional<Code>;

    PvrdmaEncoder(Bytes slot, std::uint64_t kernel_doorbell_frame)
        : slot_(slot), kernel_frame_(kernel_doorbell_frame) {}

    Result operator()(const auto& /*inexpressible*/) const { return std::nullopt; }
    Result operator()(const command::QueryPort& query) const { return put(Code::query_port, narrow(query.port)); }
    Result operator()(const command::QueryPkey& query) const {
        return put(Code::query_pkey, pvrdma::QueryPkey{narrow(query.port), narrow(query.index)});
    }
    Result operator()(const command::BindGid& bind) const {
        if (bind.entry.vlan != no_vlan) return std::nullopt;
        const std::uint32_t type = bind.entry.type == GidType::roce_v1 ? pvrdma::gid_roce_v1 : pvrdma::gid_roce_v2;
        return put(Code::create_bind, pvrdma::CreateBind{1024, 0xfff, bind.index, bind.entry.gid, type});
    }
    Result operator()(const command::UnbindGid& unbind) const { return put(Code::destroy_bind, unbind.index); }
    Result operator()(const command::CreateContext& create) const {
        return create.pages == 1 ? put(Code::create_context, kernel_frame_ + create.first_page) : std::nullopt;
    }
    Result operator()(const command::DestroyContext& destroy) const { return put(Code::destroy_context, destroy); }
    Result operator()(const command::CreatePd& create) const { return put(Code::create_pd, create); }
    Result operator()(const command::DestroyPd& destroy) const { return put(Code::destroy_pd, destroy); }
    Result operator()(const command::CreateMr& create) const {
        if (create.kind == MrKind::huge_paged || create.first_byte_offset != create.address % page_size)
            return std::nullopt;
        const std::uint32_t flags = create.kind == MrKind::physical        ? pvrdma::CreateMr::physical
                                    : create.kind == MrKind::fast_register ? pvrdma::CreateMr::fast_register
                                                                           : 0;
        return put(Code::create_mr, pvrdma::CreateMr{create.address, create.length, create.directory.address, create.pd,
                                                     create.access, flags, create.directory.pages});
    }
    Result operator()(const command::DestroyMr& destroy) const { return put(Code::destroy_mr, destroy); }
    Result operator()(const command::CreateCq& create) const {
        const RingSpec& ring = create.ring;
        return put(Code::create_cq,
                   pvrdma::CreateCq{ring.directory.address, create.context, ring.slots, ring.directory.pages});
    }
    Result operator()(const command::DestroyCq& destroy) const { return put(Code::destroy_cq, destroy); }
    Result operator()(const command::CreateSrq& create) const {
        const PageDirectory& directory = create.ring.directory;
        return put(Code::create_srq,
                   pvrdma::CreateSrq{directory.address, create.pd, directory.pages, create.attributes});
    }
    Result operator()(const command::ModifySrq& modify) const {
        return put(Code::modify_srq, pvrdma::ModifySrq{modify.srq, modify.changes, {.limit = modify.limit}});
    }
    Result operator()(const command::QuerySrq& query) const { return put(Code::query_srq, query); }
    Result operator()(const command::DestroySrq& destroy) const { return put(Code::destroy_srq, destroy); }
    Result operator()(const command::CreateQp& create) const {
        const PageDirectory& directory = create.send_ring.directory;
        const bool has_srq = create.srq != no_srq;
        if (create.type == QpType::uc || directory.pages > 0xffff) return std::nullopt;
        const std::uint64_t send_end = has_srq ? directory.pages : create.receive_ring.offset / page_size;
        return put(Code::create_qp, pvrdma::CreateQp{.directory = directory.address,
                                                     .pd = create.pd,
                                                     .send_cq = create.send_cq,
                                                     .receive_cq = create.receive_cq,
                                                     .srq = has_srq ? create.srq : SrqHandle{},
                                                     .capacity = create.capacity,
                                                     .pages = static_cast<std::uint16_t>(directory.pages),
                                                     .send_pages = static_cast<std::uint16_t>(send_end - 1),
                                                     .signal_all = create.signal_all,
                                                     .type = create.type,
                                                     .has_srq = has_srq ? 1U : 0U});
    }
    Result operator()(const command::ModifyQp& modify) const {
        return put(Code::modify_qp,
                   pvrdma::ModifyQp{raw(modify.qp), modify.mask, pvrdma::from_neutral(modify.attributes, {})});
    }
    Result operator()(const command::QueryQp& query) const { return put(Code::query_qp, query); }
    Result operator()(const command::DestroyQp& destroy) const { return put(Code::destroy_qp, destroy); }

private:
    static std::uint8_t narrow(std::uint32_t value) { return static_cast<std::uint8_t>(std::min(value, 255U)); }

    Result put(Code code, const auto& body) const {
        std::fill_n(slot_.begin(), pvrdma::command_slot_size, 0);
        store(slot_.data(), pvrdma::CommandHeader{.code = code});
        store(&slot_[sizeof(pvrdma::CommandHeader)], body);
        return code;
    }

    Bytes slot_;
    std::uint64_t kernel_frame_;
};

PortAttributes decode_port(const pvrdma::PortState& port) {
    const auto* speed = std::ranges::find_if(
        port_speeds, [&](const PortSpeed& entry) { return entry.width == port.width && entry.speed == port.speed; });
    return {.bits_per_second = speed != port_speeds.end() ? speed->gigabits_per_second * 1'000'000'000ULL : 0,
            .max_message_bytes = port.max_message_bytes,
            .gid_table_size = port.gid_table_size,
            .bad_pkeys = port.bad_pkeys,
            .bad_qkeys = port.bad_qkeys,
            .max_mtu = pvrdma::mtu_bytes(port.max_mtu),
            .active_mtu = pvrdma::mtu_bytes(port.active_mtu),
            .pkey_table_size = port.pkey_table_size,
            .active = static_cast<std::uint8_t>(port.state == pvrdma::port_active ? 1 : 0)};
}

} // namespace

EventRing PvrdmaControl::make_event_ring(std::uint32_t stride) {
    constexpr std::uint32_t pages = 4; // as Linux has it
    const std::uint32_t slots = pvrdma::usable_event_slots(pages, stride);
    return {context_.machine, stride, slots, pages, pvrdma::other_indices_offset, 2ULL * slots};
}

void PvrdmaControl::write_shared_region(Bytes region, const ControlMemory& memory) {
    const auto pages_of = [](const RingSpec& ring) {
        return pvrdma::RingPages{.pages = ring.directory.pages, .directory = ring.directory.address};
    };
    store(region.data(), pvrdma::SharedRegion{.driver_version = pvrdma::qp_handle_version,
                                              .command_slot = memory.command_slot,
                                              .reply_slot = memory.reply_slot,
                                              .async_ring = pages_of(memory.async_ring),
                                              .notification_ring = pages_of(memory.notification_ring),
                                              .kernel_doorbell_frame = raw(context_.doorbell_page) / page_size});
}

Capabilities PvrdmaControl::read_capabilities(ConstBytes region) {
    const auto caps = load<pvrdma::DeviceCaps>(&region[sizeof(pvrdma::SharedRegion)]);
    gid_type_ = caps.gid_types == pvrdma::gid_roce_v1 ? GidType::roce_v1 : GidType::roce_v2;
    return {.node_guid = big_endian(caps.node_guid),
            .max_mr_size = caps.max_mr_size,
            .features = (caps.atomic_operations != 0 ? features::atomics : 0) |
                        (caps.memory_extensions == 0b111 ? features::fast_registration : 0),
            .max_contexts = caps.doorbell_pages,
            .max_pds = caps.max_pd,
            .max_mrs = caps.max_mr,
            .max_windows = 0,
            .max_cqs = caps.max_cq,
            .max_cq_entries = caps.max_cq_entries,
            .max_qps = caps.max_qp,
            .max_queue_requests = caps.max_qp_requests,
            .max_sges = caps.max_sge,
            .max_inline_bytes = 0,
            .max_srqs = caps.max_srq,
            .max_address_handles = caps.max_ah,
            .max_reads = caps.max_reads_outgoing,
            .max_fast_register_pages = caps.max_fast_register_pages,
            .max_multicast_groups = 0,
            .max_group_members = 0,
            .gid_table_size = caps.gid_table_size};
}

Family::Delivery PvrdmaControl::encode_command(const Command& command, Bytes slot) {
    const auto code = std::visit(PvrdmaEncoder(slot, raw(context_.doorbell_page) / page_size), command);
    return !code ? Delivery::unsupported : pvrdma::is_awaited(*code) ? Delivery::interrupts : Delivery::silent;
}

Reply PvrdmaControl::decode_reply(const Command& /*command*/, ConstBytes slot) {
    using pvrdma::Code;
    const auto header = load<pvrdma::ReplyHeader>(slot.data());
    const std::uint8_t* body = &slot[sizeof(header)];
    Reply reply{.error = Error{header.error & 0xff}};
    switch (const Code code{header.acknowledged & ~pvrdma::reply_bit}; code) {
    case Code::query_port: reply.port = decode_port(load<pvrdma::PortState>(body)); break;
    case Code::query_pkey: reply.pkey = load<std::uint16_t>(body); break;
    case Code::query_srq: reply.srq = load<SrqAttributes>(body); break;
    case Code::query_qp:
        reply.qp = pvrdma::to_neutral(load<pvrdma::QpFields>(body));
        reply.capacity = load<pvrdma::QpFields>(body).capacity;
        break;
    case Code::create_mr: {
        const auto created = load<pvrdma::MrCreated>(body);
        reply.handle = created.handle;
        reply.local_key = created.local_key;
        reply.remote_key = created.remote_key;
        break;
    }
    case Code::create_qp: {
        const bool has_handle = context_.version >= pvrdma::qp_handle_version;
        const auto created = load<pvrdma::QpCreated>(body);
        reply.qp_number = created.number;
        reply.handle = has_handle ? created.handle : raw(created.number);
        reply.capacity = has_handle ? created.capacity : load<pvrdma::OldQpCreated>(body).capacity;
        break;
    }
    default: reply.handle = pvrdma::is_awaited(code) ? load<std::uint32_t>(body) : 0;
    }
    return reply;
}

} // namespace rnicsim::driver
