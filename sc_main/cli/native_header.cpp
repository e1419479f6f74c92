#include "native_header.hpp"

#include "c_header.hpp"
#include <rnicsim/abi/names.hpp>
#include <rnicsim/abi/native.hpp>
#include <rnicsim/abi/registers.hpp>

#include <cstddef>

#define VALUE(name) (CHeader::Constant{#name, static_cast<std::uint64_t>(name)})
#define FIELD(name) CHeader::field<decltype(Layout::name)>(#name, offsetof(Layout, name))
#define STRUCT(name, ...)                                                                                              \
    {                                                                                                                  \
        using Layout = name;                                                                                           \
        header.add_struct<Layout>(#name, __VA_ARGS__);                                                                 \
    }

namespace rnicsim::cli {
namespace {

using Radix = CHeader::Radix;

void add_values(CHeader& header, std::string_view prefix, Radix radix,
                std::initializer_list<CHeader::Constant> constants) {
    header.add_constants(prefix, radix, constants);
}

/// Under the names that logs and diagnoses show.
template <typename Enum>
void add_named(CHeader& header, std::string_view prefix) {
    for (unsigned value = 0; value < 256; ++value) {
        const std::string_view name = rnicsim::name_of(static_cast<Enum>(value));
        if (name != "UNKNOWN") add_values(header, prefix, Radix::decimal, {{name, value}});
    }
}

void add_device(CHeader& header, unsigned doorbell_bar_number) {
    header.add_comment("The PCI function, and what VERSION reads");
    add_values(header, "", Radix::hexadecimal, {VALUE(native::vendor_id), VALUE(native::device_id)});
    add_values(header, "INTERFACE_", Radix::decimal, {VALUE(native::version)});
    add_values(header, "", Radix::decimal, {{"doorbell_bar", doorbell_bar_number}, VALUE(interrupt_vectors)});
    header.add_comment("What to write to CTL");
    add_values(header, "CTL_", Radix::decimal,
               {VALUE(DeviceControl::activate), VALUE(DeviceControl::unquiesce), VALUE(DeviceControl::reset)});
    header.add_comment("MSI-X vectors, and bit numbers in ICR and IMR");
    add_values(header, "VECTOR_", Radix::decimal,
               {VALUE(InterruptCause::command), VALUE(InterruptCause::async_event), VALUE(InterruptCause::completion)});
    header.add_comment("What ERR reads");
    add_named<Error>(header, "ERROR_");
}

void add_shared_region(CHeader& header) {
    header.add_comment("Sizes");
    add_values(header, "", Radix::decimal,
               {VALUE(page_size), VALUE(huge_page_size), VALUE(pages_per_table), VALUE(native::command_slot_size),
                VALUE(native::reply_slot_size), VALUE(native::capabilities_room), VALUE(native::send_slot_size)});
    header.add_comment("The directory holds addresses of tables, and each table addresses of pages");
    STRUCT(PageDirectory, FIELD(address), FIELD(pages), FIELD(reserved));
    STRUCT(RingSpec, FIELD(directory), FIELD(record), FIELD(offset), FIELD(slots), FIELD(stride), FIELD(options));
    header.add_comment("The device writes its capabilities right after the shared region");
    STRUCT(native::SharedRegion, FIELD(driver_version), FIELD(reserved), FIELD(command_slot), FIELD(reply_slot),
           FIELD(async_ring), FIELD(notification_ring));
    STRUCT(Capabilities, FIELD(node_guid), FIELD(max_mr_size), FIELD(features), FIELD(max_contexts), FIELD(max_pds),
           FIELD(max_mrs), FIELD(max_windows), FIELD(max_cqs), FIELD(max_cq_entries), FIELD(max_qps),
           FIELD(max_queue_requests), FIELD(max_sges), FIELD(max_inline_bytes), FIELD(max_srqs),
           FIELD(max_address_handles), FIELD(max_reads), FIELD(max_fast_register_pages), FIELD(max_multicast_groups),
           FIELD(max_group_members), FIELD(gid_table_size));
    add_values(header, "FEATURE_", Radix::hexadecimal,
               {VALUE(features::atomics), VALUE(features::fast_registration), VALUE(features::windows),
                VALUE(features::unreliable_connected), VALUE(features::multicast), VALUE(features::cq_resize),
                VALUE(features::reregistration), VALUE(features::xrc), VALUE(features::raw_packet),
                VALUE(features::all)});
}

void add_attributes(CHeader& header) {
    header.add_comment("Handles and numbers with a meaning of their own");
    add_values(
        header, "", Radix::hexadecimal,
        {VALUE(kernel_context), VALUE(no_srq), VALUE(no_vlan), VALUE(gsi_qp_number), VALUE(multicast_qp_number)});
    header.add_comment("Ports and addresses");
    STRUCT(PortAttributes, FIELD(bits_per_second), FIELD(max_message_bytes), FIELD(gid_table_size), FIELD(bad_pkeys),
           FIELD(bad_qkeys), FIELD(max_mtu), FIELD(active_mtu), FIELD(pkey_table_size), FIELD(active), FIELD(reserved));
    STRUCT(GidEntry, FIELD(gid), FIELD(vlan), FIELD(type), FIELD(reserved));
    add_values(header, "GID_TYPE_", Radix::decimal, {VALUE(GidType::roce_v1), VALUE(GidType::roce_v2)});
    STRUCT(AddressVector, FIELD(destination), FIELD(flow_label), FIELD(destination_mac), FIELD(source_gid_index),
           FIELD(hop_limit), FIELD(traffic_class), FIELD(service_level), FIELD(static_rate), FIELD(reserved));
    add_values(header, "RATE_", Radix::decimal,
               {VALUE(StaticRate::port),     VALUE(StaticRate::gbps_2_5), VALUE(StaticRate::gbps_10),
                VALUE(StaticRate::gbps_30),  VALUE(StaticRate::gbps_5),   VALUE(StaticRate::gbps_20),
                VALUE(StaticRate::gbps_40),  VALUE(StaticRate::gbps_60),  VALUE(StaticRate::gbps_80),
                VALUE(StaticRate::gbps_120), VALUE(StaticRate::gbps_14),  VALUE(StaticRate::gbps_56),
                VALUE(StaticRate::gbps_112), VALUE(StaticRate::gbps_168), VALUE(StaticRate::gbps_25),
                VALUE(StaticRate::gbps_100), VALUE(StaticRate::gbps_200), VALUE(StaticRate::gbps_300),
                VALUE(StaticRate::gbps_28),  VALUE(StaticRate::gbps_50),  VALUE(StaticRate::gbps_400),
                VALUE(StaticRate::gbps_600), VALUE(StaticRate::gbps_800), VALUE(StaticRate::gbps_1200)});
    header.add_comment("Memory regions and windows");
    add_values(header, "ACCESS_", Radix::hexadecimal,
               {VALUE(rights::local_write), VALUE(rights::remote_write), VALUE(rights::remote_read),
                VALUE(rights::remote_atomic), VALUE(rights::window_bind), VALUE(rights::zero_based),
                VALUE(rights::remote), VALUE(rights::all)});
    add_values(
        header, "MR_KIND_", Radix::decimal,
        {VALUE(MrKind::paged), VALUE(MrKind::physical), VALUE(MrKind::fast_register), VALUE(MrKind::huge_paged)});
    add_values(header, "MR_", Radix::hexadecimal,
               {VALUE(command::ReregisterMr::change_translation), VALUE(command::ReregisterMr::change_pd),
                VALUE(command::ReregisterMr::change_access)});
    add_values(header, "WINDOW_", Radix::decimal, {VALUE(WindowType::type1), VALUE(WindowType::type2)});
    header.add_comment("Queue pairs");
    STRUCT(QpCapacity, FIELD(send_requests), FIELD(receive_requests), FIELD(send_sges), FIELD(receive_sges),
           FIELD(inline_bytes));
    STRUCT(QpAttributes, FIELD(address), FIELD(access), FIELD(qkey), FIELD(receive_psn), FIELD(send_psn),
           FIELD(destination_qp), FIELD(path_mtu), FIELD(pkey_index), FIELD(state), FIELD(current_state), FIELD(port),
           FIELD(timeout), FIELD(retry_count), FIELD(rnr_retry), FIELD(min_rnr_timer), FIELD(max_reads_outgoing),
           FIELD(max_reads_incoming), FIELD(notify_when_drained), FIELD(draining), FIELD(migration_state));
    add_values(header, "QP_MASK_", Radix::hexadecimal,
               {VALUE(qp_mask::state),
                VALUE(qp_mask::current_state),
                VALUE(qp_mask::notify_when_drained),
                VALUE(qp_mask::access),
                VALUE(qp_mask::pkey_index),
                VALUE(qp_mask::port),
                VALUE(qp_mask::qkey),
                VALUE(qp_mask::address),
                VALUE(qp_mask::path_mtu),
                VALUE(qp_mask::timeout),
                VALUE(qp_mask::retry_count),
                VALUE(qp_mask::rnr_retry),
                VALUE(qp_mask::receive_psn),
                VALUE(qp_mask::max_reads_outgoing),
                VALUE(qp_mask::alternate_path),
                VALUE(qp_mask::min_rnr_timer),
                VALUE(qp_mask::send_psn),
                VALUE(qp_mask::max_reads_incoming),
                VALUE(qp_mask::migration_state),
                VALUE(qp_mask::capacity),
                VALUE(qp_mask::destination_qp)});
    add_named<QpType>(header, "QP_TYPE_");
    add_named<QpState>(header, "QP_STATE_");
    add_values(header, "MIGRATION_", Radix::decimal,
               {VALUE(MigrationState::migrated), VALUE(MigrationState::rearm), VALUE(MigrationState::armed)});
    header.add_comment("Shared receive queues");
    STRUCT(SrqAttributes, FIELD(requests), FIELD(sges), FIELD(limit));
    add_values(header, "SRQ_", Radix::hexadecimal,
               {VALUE(command::ModifySrq::change_size), VALUE(command::ModifySrq::change_limit)});
    header.add_comment("Flow rules, whose fields to match are in network byte order");
    STRUCT(FlowFields, FIELD(destination_mac), FIELD(source_mac), FIELD(ether_type), FIELD(vlan_tag), FIELD(source),
           FIELD(destination), FIELD(flow_label), FIELD(source_port), FIELD(destination_port), FIELD(ip_version),
           FIELD(protocol), FIELD(traffic_class), FIELD(hop_limit));
    STRUCT(FlowTargets, FIELD(qps), FIELD(count), FIELD(hashed), FIELD(hash_key));
    add_values(header, "HASH_", Radix::hexadecimal,
               {VALUE(hash_fields::ipv4_source), VALUE(hash_fields::ipv4_destination), VALUE(hash_fields::ipv6_source),
                VALUE(hash_fields::ipv6_destination), VALUE(hash_fields::tcp_source),
                VALUE(hash_fields::tcp_destination), VALUE(hash_fields::udp_source),
                VALUE(hash_fields::udp_destination), VALUE(hash_fields::all)});
    STRUCT(FlowRule, FIELD(value), FIELD(mask), FIELD(targets), FIELD(priority));
}

void add_commands(CHeader& header) {
    header.add_comment("The command slot holds this header, then the struct that has the command's name");
    STRUCT(native::CommandHeader, FIELD(code), FIELD(flags));
    add_values(header, "COMMAND_", Radix::hexadecimal, {VALUE(native::CommandHeader::wants_interrupt)});
    for (const auto& [code, kind] : native::command_codes)
        add_values(header, "CMD_", Radix::decimal, {{rnicsim::name_of(kind), code}});
    STRUCT(command::QueryPort, FIELD(port));
    STRUCT(command::QueryPkey, FIELD(port), FIELD(index));
    STRUCT(command::BindGid, FIELD(index), FIELD(entry));
    STRUCT(command::UnbindGid, FIELD(index));
    STRUCT(command::CreateContext, FIELD(first_page), FIELD(pages));
    STRUCT(command::DestroyContext, FIELD(context));
    STRUCT(command::CreatePd, FIELD(context));
    STRUCT(command::DestroyPd, FIELD(pd));
    STRUCT(command::CreateMr, FIELD(directory), FIELD(address), FIELD(length), FIELD(first_byte_offset), FIELD(pd),
           FIELD(access), FIELD(kind));
    STRUCT(command::ReregisterMr, FIELD(mr), FIELD(changes), FIELD(region));
    STRUCT(command::DestroyMr, FIELD(mr));
    STRUCT(command::CreateWindow, FIELD(pd), FIELD(type), FIELD(reserved));
    STRUCT(command::DestroyWindow, FIELD(window));
    STRUCT(command::CreateCq, FIELD(ring), FIELD(context), FIELD(reserved));
    STRUCT(command::ResizeCq, FIELD(ring), FIELD(cq), FIELD(reserved));
    STRUCT(command::DestroyCq, FIELD(cq));
    STRUCT(command::CreateSrq, FIELD(ring), FIELD(pd), FIELD(attributes), FIELD(xrc_domain), FIELD(cq),
           FIELD(user_index), FIELD(reserved));
    STRUCT(command::ModifySrq, FIELD(srq), FIELD(changes), FIELD(limit));
    STRUCT(command::QuerySrq, FIELD(srq));
    STRUCT(command::DestroySrq, FIELD(srq));
    STRUCT(command::CreateQp, FIELD(send_ring), FIELD(receive_ring), FIELD(pd), FIELD(send_cq), FIELD(receive_cq),
           FIELD(srq), FIELD(capacity), FIELD(user_index), FIELD(type), FIELD(signal_all), FIELD(reserved));
    STRUCT(command::ModifyQp, FIELD(qp), FIELD(mask), FIELD(attributes));
    STRUCT(command::QueryQp, FIELD(qp));
    STRUCT(command::DestroyQp, FIELD(qp));
    STRUCT(command::AttachMulticast, FIELD(qp), FIELD(group));
    STRUCT(command::DetachMulticast, FIELD(qp), FIELD(group));
    STRUCT(command::CreateAddress, FIELD(vector), FIELD(context));
    STRUCT(command::DestroyAddress, FIELD(address));
    STRUCT(command::CreateFlow, FIELD(rule));
    STRUCT(command::DestroyFlow, FIELD(flow));
    header.add_comment("Each command fills only the fields that concern it");
    STRUCT(Reply, FIELD(error), FIELD(handle), FIELD(qp_number), FIELD(local_key), FIELD(remote_key), FIELD(pkey),
           FIELD(port), FIELD(qp), FIELD(capacity), FIELD(srq));
}

void add_work_queues(CHeader& header) {
    header.add_comment("One write of 8 bytes to the start of a doorbell page");
    STRUCT(native::Doorbell, FIELD(kind_and_handle), FIELD(index));
    add_values(header, "DOORBELL_", Radix::hexadecimal, {VALUE(native::Doorbell::handle_mask)});
    add_values(header, "DOORBELL_", Radix::decimal, {VALUE(native::Doorbell::kind_shift)});
    add_values(header, "DOORBELL_FOR_", Radix::decimal,
               {VALUE(native::DoorbellKind::send), VALUE(native::DoorbellKind::receive),
                VALUE(native::DoorbellKind::shared_receive), VALUE(native::DoorbellKind::arm),
                VALUE(native::DoorbellKind::arm_solicited)});
    header.add_comment(
        "A send descriptor is this header, the operands that its opcode calls for, then SGEs or inline data");
    STRUCT(native::SendHeader, FIELD(id), FIELD(opcode), FIELD(flags), FIELD(tail_bytes), FIELD(immediate));
    add_named<Opcode>(header, "OPCODE_");
    add_values(header, "SEND_FLAG_", Radix::hexadecimal,
               {VALUE(send_flags::fence), VALUE(send_flags::signalled), VALUE(send_flags::solicited),
                VALUE(send_flags::inline_data), VALUE(send_flags::inline_prefix)});
    STRUCT(native::RemoteOperands, FIELD(address), FIELD(key), FIELD(reserved));
    STRUCT(native::AtomicOperands, FIELD(remote), FIELD(compare), FIELD(swap_or_add));
    STRUCT(KeyBinding, FIELD(key), FIELD(region_key), FIELD(address), FIELD(length), FIELD(access), FIELD(page_shift),
           FIELD(directory));
    STRUCT(Datagram, FIELD(address), FIELD(destination_qp), FIELD(qkey));
    STRUCT(Sge, FIELD(address), FIELD(length), FIELD(key));
    header.add_comment("A receive descriptor is this header, then SGEs");
    STRUCT(native::ReceiveHeader, FIELD(id), FIELD(sges), FIELD(reserved));
}

void add_completions(CHeader& header) {
    header.add_comment("Completions; the timestamp is in picoseconds");
    STRUCT(Completion, FIELD(id), FIELD(timestamp), FIELD(qp), FIELD(length), FIELD(immediate), FIELD(source_qp),
           FIELD(pkey_index), FIELD(vlan), FIELD(source_mac), FIELD(opcode), FIELD(status), FIELD(flags),
           FIELD(network), FIELD(service_level), FIELD(reserved));
    add_named<Status>(header, "STATUS_");
    add_values(header, "COMPLETION_FLAG_", Radix::hexadecimal,
               {VALUE(completion_flags::has_grh), VALUE(completion_flags::has_immediate),
                VALUE(completion_flags::has_invalidated_key), VALUE(completion_flags::solicited),
                VALUE(completion_flags::has_vlan)});
    add_values(header, "NETWORK_", Radix::decimal,
               {VALUE(NetworkType::roce_v1), VALUE(NetworkType::ipv4), VALUE(NetworkType::ipv6)});
    STRUCT(native::CompletionEntry, FIELD(completion), FIELD(slot), FIELD(reserved), FIELD(phase));
    header.add_comment("An entry of the async ring. One of the notification ring is a CQ's handle, of 32 bits");
    STRUCT(AsyncEvent, FIELD(type), FIELD(subject));
    add_named<EventType>(header, "EVENT_");
}

} // namespace

std::string native_header(std::string_view register_macros, unsigned doorbell_bar_number) {
    CHeader header;
    header.add_text(
        "/* The native interface of rnicsim, which docs/drivers/native-interface.md explains. Little-endian. */\n"
        "#ifndef RNICSIM_NATIVE_H\n#define RNICSIM_NATIVE_H\n\n#include <stdint.h>\n");
    header.add_comment("The control registers: offsets into this BAR. Each is 32 bits wide");
    header.add_text(register_macros);
    add_device(header, doorbell_bar_number);
    add_shared_region(header);
    add_attributes(header);
    add_commands(header);
    add_work_queues(header);
    add_completions(header);
    header.add_text("\n#endif\n");
    return header.text();
}

} // namespace rnicsim::cli

#undef STRUCT
#undef FIELD
#undef VALUE
