/// The mlx5 family's identity and doorbell pages.
#include <rnicsim/interfaces/mlx5/mlx5_formats.hpp>

namespace rnicsim::interfaces {

pcie::Identity Mlx5Formats::identity() {
    return {
        .vendor = mlx5::vendor_id, .device = mlx5::device_id, .subsystem = 1, .revision = 0, .class_code = 0x020000};
}

Capabilities Mlx5Formats::limit(Capabilities wanted) const {
    wanted.features &= ~features::fast_registration;
    wanted.max_sges = std::min(wanted.max_sges, mlx5::max_sges);
    wanted.max_inline_bytes = std::min(wanted.max_inline_bytes, mlx5::max_inline_bytes);
    return wanted;
}

void Mlx5Formats::decode_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    if (offset % page_size >= mlx5::uar::first_register) return write_blueflame(offset, data, out);
    require(offset % page_size == mlx5::uar::cq_doorbell && data.size() == sizeof(mlx5::CqDoorbell), "doorbell-format",
            "below the BlueFlame registers there is only the CQ doorbell, 8 bytes at 0x20; this write has {}",
            data.size());
    const auto doorbell = load<mlx5::CqDoorbell>(data.data());
    const bool solicited = (doorbell.command_and_index & mlx5::CqDoorbell::solicited_only) != 0;
    out.push_back({solicited ? Doorbell::Kind::arm_solicited : Doorbell::Kind::arm, Doorbell::Index::absolute,
                   doorbell.cq & mlx5::number_mask, doorbell.command_and_index & mlx5::number_mask});
}

void Mlx5Formats::foresee_doorbell(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    const bool starts_buffer = offset % page_size >= mlx5::uar::first_register && offset % mlx5::uar::buffer_size == 0;
    if (starts_buffer && data.size() >= sizeof(mlx5::SendDoorbell)) out.push_back(send_doorbell(data.data()));
}

void Mlx5Formats::read_doorbell_page(std::uint64_t offset, Bytes data, Time at) const {
    const mlx5::Big64 clock = static_cast<std::uint64_t>(at / mlx5::clock_period);
    const std::uint64_t position = offset % page_size - mlx5::uar::core_clock;
    if (position >= sizeof clock) return;
    std::copy_n(&bytes_of(clock)[position], std::min(data.size(), sizeof clock - position), data.begin());
}

Doorbell Mlx5Formats::send_doorbell(const std::uint8_t* descriptor) const {
    const auto head = load<mlx5::SendDoorbell>(descriptor);
    const auto sender = senders_.find(head.qp());
    require(sender != senders_.end(), "doorbell-unknown-queue", "QP_SEND names QP {}, which has no send queue",
            raw(head.qp()));
    require(head.blocks() != 0, "doorbell-format", "the descriptor for QP {} claims no segments", raw(head.qp()));
    return {Doorbell::Kind::send, Doorbell::Index::absolute, raw(sender->second),
            static_cast<std::uint32_t>((head.index() + head.blocks()) % mlx5::work_index_modulus)};
}

// A descriptor counts as pushed when it arrives in order and in whole blocks. Anything less is a plain doorbell.
void Mlx5Formats::write_blueflame(std::uint64_t offset, ConstBytes data, std::vector<Doorbell>& out) {
    const std::uint64_t position = offset % mlx5::uar::buffer_size;
    require(data.size() % sizeof(mlx5::SendDoorbell) == 0 && !data.empty() &&
                position + data.size() <= mlx5::uar::buffer_size,
            "doorbell-format", "a BlueFlame buffer takes multiples of 8 bytes, up to its end; this write has {}",
            data.size());
    Push& push = pushes_[offset - position];
    const bool whole_blocks = data.size() % mlx5::block_size == 0;
    if (push.size != 0 && (position != push.size || !whole_blocks)) {
        push.size = 0;
        out.push_back(send_doorbell(push.bytes.data()));
    }
    if (position != push.size) return;

    std::ranges::copy(data, push.bytes.begin() + position);
    const std::uint32_t wanted = load<mlx5::SendDoorbell>(push.bytes.data()).blocks() * mlx5::block_size;
    const bool pushable = whole_blocks && wanted <= mlx5::uar::buffer_size;
    push.size += data.size();
    if (pushable && push.size < wanted) return;
    push.size = 0;
    out.push_back(send_doorbell(push.bytes.data()));
    if (pushable) out.back().pushed = ConstBytes(push.bytes).first(wanted);
}

} // namespace rnicsim::interfaces
