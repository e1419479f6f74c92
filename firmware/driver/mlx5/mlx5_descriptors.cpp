#include <rnicsim/driver/mlx5/mlx5_descriptors.hpp>

#include <rnicsim/abi/immediate.hpp>

namespace rnicsim::driver {
namespace {

template <typename Segment>
void add_segment(std::vector<std::uint8_t>& out, const Segment& segment) {
    out.resize(out.size() + sizeof(segment));
    store(&out[out.size() - sizeof(segment)], segment);
}

void add_key_change(const SendRequest& request, std::vector<std::uint8_t>& out) {
    using mlx5::UmrSegment;
    constexpr std::uint8_t flags = UmrSegment::is_inline | UmrSegment::translation_offset;
    if (request.opcode == Opcode::local_invalidate) {
        add_segment(out, UmrSegment{.flags = flags | UmrSegment::check_qp, .mask = UmrSegment::invalidation_mask});
        return add_segment(out, mlx5::KeyContext{.state = mlx5::KeyContext::is_free});
    }
    const KeyBinding& binding = request.binding;
    mlx5::KeyContext context{.state = binding.length == 0 ? mlx5::KeyContext::is_free : std::uint8_t{0},
                             .qp_and_key = raw(binding.key) & 0xffU,
                             .address = is_zero_based(binding.access) ? 0 : binding.address,
                             .length = binding.length};
    for (const auto& [right, bit] : mlx5::key_rights) context.access |= (binding.access & right) != 0 ? bit : 0;
    add_segment(out, UmrSegment{.flags = flags, .list_segments = 4, .mask = UmrSegment::bind_mask});
    add_segment(out, context);
    add_segment(
        out, mlx5::DataSegment{static_cast<std::uint32_t>(binding.length), raw(binding.region_key), binding.address});
    out.resize(round_up(out.size(), mlx5::block_size));
}

void add_operands(const SendRequest& request, QpType type, std::vector<std::uint8_t>& out) {
    if (type == QpType::ud || type == QpType::gsi) {
        const AddressVector& to = request.datagram.address;
        return add_segment(
            out, mlx5::DatagramSegment{
                     .qkey = request.datagram.qkey,
                     .qp = raw(request.datagram.destination_qp) | mlx5::DatagramSegment::extended,
                     .rate_and_level =
                         static_cast<std::uint8_t>(mlx5::code_of(to.static_rate) << 4 | (to.service_level & 7) << 1),
                     .mac = to.destination_mac,
                     .traffic_class = to.traffic_class,
                     .hop_limit = to.hop_limit,
                     .gid_index_and_flow = std::uint32_t{to.source_gid_index} << 20 | (to.flow_label & 0xfffff),
                     .gid = to.destination});
    }
    if (mlx5::names_remote_memory(request.opcode)) {
        add_segment(out, mlx5::RemoteSegment{request.remote_address, raw(request.remote_key)});
    }
    if (mlx5::is_atomic(request.opcode)) add_segment(out, mlx5::AtomicSegment{request.swap_or_add, request.compare});
}

void add_data(const SendRequest& request, std::vector<std::uint8_t>& out) {
    const bool is_read_or_atomic = request.opcode == Opcode::read || mlx5::is_atomic(request.opcode);
    if ((request.flags & send_flags::inline_data) == 0 || is_read_or_atomic) {
        for (const Sge& sge : request.sges) {
            if (sge.length != 0) add_segment(out, mlx5::DataSegment{sge.length, raw(sge.key), sge.address});
        }
    } else if (!request.inline_data.empty()) {
        add_segment(out,
                    mlx5::Big32{static_cast<std::uint32_t>(request.inline_data.size()) | mlx5::DataSegment::is_inline});
        out.insert(out.end(), request.inline_data.begin(), request.inline_data.end());
    }
}

} // namespace

void write_mlx5_descriptor(const SendRequest& request, QpType type, QpNumber qp, std::uint16_t index,
                           std::vector<std::uint8_t>& out) {
    using Control = mlx5::ControlSegment;
    const std::uint8_t code = mlx5::code_of(request.opcode);
    out.assign(sizeof(Control), 0);
    if (code == mlx5::send_opcode::umr) {
        add_key_change(request, out);
    } else if (request.opcode != Opcode::no_operation) {
        add_operands(request, type, out);
        add_data(request, out);
    }

    const auto has = [&](std::uint8_t flag) { return (request.flags & flag) != 0; };
    const auto segments = static_cast<std::uint32_t>(divide_rounding_up(out.size(), mlx5::segment_size));
    Control control{.head = {std::uint32_t{index} << 8 | code, raw(qp) << 8 | segments},
                    .flags = static_cast<std::uint8_t>((has(send_flags::signalled) ? Control::signalled : 0) |
                                                       (has(send_flags::solicited) ? Control::solicited : 0) |
                                                       (has(send_flags::fence) ? Control::fence : 0)),
                    .immediate = request.immediate};
    if (request.opcode == Opcode::bind_window) control.immediate = raw(request.binding.key);
    if (invalidates_key(request.opcode)) {
        control.immediate = raw(request.invalidate_key);
    }
    store(out.data(), control);
    out.resize(round_up(out.size(), mlx5::block_size));
}

} // namespace rnicsim::driver
