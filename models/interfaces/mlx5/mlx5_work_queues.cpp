/// The mlx5 family's send and receive descriptors. A request's id is the index that its completion will name.
#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

namespace rnicsim::interfaces {
namespace {

RingLayout mlx5_work_layout(const RingSpec& spec, PageList pages, std::uint32_t least_stride,
                            std::uint32_t most_stride) {
    require_binary_size(spec);
    require(spec.slots <= mlx5::max_ring_slots && std::has_single_bit(spec.stride) && spec.stride >= least_stride &&
                spec.stride <= most_stride,
            "ring-geometry", "this ring has up to {} slots of {} to {} bytes, not {} of {}", mlx5::max_ring_slots,
            least_stride, most_stride, spec.slots, spec.stride);
    return {spec, std::move(pages), mlx5::work_index_modulus};
}

Sge sge_of(const mlx5::DataSegment& segment) { return {segment.address, segment.length, MemoryKey{+segment.key}}; }

class Mlx5SendCodec final : public adapter::WorkQueueCodec {
public:
    Mlx5SendCodec(RingLayout ring, const QpInfo& qp, bool offloads_frames,
                  std::unordered_map<QpNumber, QpHandle>& senders, std::unique_ptr<UmrDecoder> umr)
        : WorkQueueCodec(std::move(ring)), senders_(senders), umr_(std::move(umr)), number_(qp.number), type_(qp.type),
          offloads_frames_(offloads_frames) {
        senders_[number_] = qp.handle;
    }
    ~Mlx5SendCodec() override { senders_.erase(number_); }

    std::uint32_t decode_index(std::uint32_t word) const override { return big_endian(word) & 0xffff; }
    std::uint32_t slots_of(ConstBytes first_slot) const override {
        // One that was never written is left for decode() to name.
        return load<std::uint64_t>(first_slot.data()) == 0 ? 1 : load<mlx5::SendDoorbell>(first_slot.data()).blocks();
    }

    BusAddress decode_page(std::uint64_t word) const override { return mlx5::page_of(big_endian(word)); }

    void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) override {
        constexpr std::uint8_t fences = mlx5::ControlSegment::fence | mlx5::ControlSegment::kernel_fence;
        const auto control = load<mlx5::ControlSegment>(descriptor.data());
        SendRequest& request = out.request;
        request.id = index % mlx5::work_index_modulus;
        request.opcode = opcode_of(control.head.opcode());
        if (control.head.index() != request.id || control.head.qp() != number_)
            refuse_misplaced(control.head, request.id);
        request.flags = ((control.flags & mlx5::ControlSegment::signalled) != 0 ? send_flags::signalled : 0) |
                        ((control.flags & mlx5::ControlSegment::solicited) != 0 ? send_flags::solicited : 0) |
                        ((control.flags & fences) != 0 ? send_flags::fence : 0);
        request.immediate = control.immediate;
        request.invalidate_key = MemoryKey{request.immediate};
        if (request.opcode == Opcode::no_operation) return;

        ConstBytes rest = descriptor.first(control.head.size()).subspan(sizeof(control));
        if (request.opcode == Opcode::bind_window) return umr_->decode(rest, out);
        require(!umr_->excludes_others, "opcode-for-qp-type", "this QP was created for UMRs alone");
        inline_data_.clear();
        if (type_ == QpType::raw_packet) decode_frame_header(control.head.opcode(), rest, request.offloads);
        if (type_ == QpType::xrc_send)
            request.remote_srq = SrqHandle{take_segment<mlx5::XrcSegment>(rest).srq & mlx5::number_mask};
        decode_operands(rest, request);
        decode_data(rest, out);
    }

private:
    [[noreturn]] void refuse_misplaced(const mlx5::SendDoorbell& head, std::uint64_t index) const {
        const bool of_earlier_pass = head.qp() == number_ && (head.index() - index) % layout.slots == 0;
        require(!of_earlier_pass && head.qp() != QpNumber{}, "doorbell-early",
                "index {} was announced, but its slot {}", index,
                of_earlier_pass ? "still holds an earlier descriptor" : "has not been written");
        device::refuse(Error::invalid, "producer-index",
                       "the descriptor calls itself index {} of QP {}, but the adapter is at index {}", head.index(),
                       raw(head.qp()), index);
    }

    Opcode opcode_of(std::uint8_t code) const {
        const auto* entry = std::ranges::find(mlx5::send_opcodes, code, &std::pair<Opcode, std::uint8_t>::second);
        if (entry != mlx5::send_opcodes.end()) return entry->first;
        require(code == mlx5::send_opcode::large_send && offloads_frames_, "descriptor-opcode",
                "opcode {:#x} is not offered", code);
        return Opcode::send;
    }

    void decode_operands(ConstBytes& rest, SendRequest& request) const {
        if (type_ == QpType::ud || type_ == QpType::gsi) {
            const auto to = take_segment<mlx5::DatagramSegment>(rest);
            request.datagram = {{to.gid, to.gid_index_and_flow & 0xfffffU, to.mac,
                                 static_cast<std::uint8_t>(to.gid_index_and_flow >> 20U), to.hop_limit,
                                 to.traffic_class, static_cast<std::uint8_t>(to.rate_and_level >> 1 & 7),
                                 mlx5::static_rates[to.rate_and_level >> 4]},
                                QpNumber{to.qp & mlx5::number_mask},
                                to.qkey};
        } else if (mlx5::names_remote_memory(request.opcode)) {
            const auto remote = take_segment<mlx5::RemoteSegment>(rest);
            request.remote_address = remote.address;
            request.remote_key = MemoryKey{+remote.key};
            if (!mlx5::is_atomic(request.opcode)) return;
            const auto atomic = take_segment<mlx5::AtomicSegment>(rest);
            request.swap_or_add = atomic.swap_or_add;
            request.compare = request.opcode == Opcode::compare_swap ? +atomic.compare : 0;
        }
    }

    /// Keeps the `size` bytes at `offset` of `rest`, and steps over the segments that hold them.
    void take_inline_data(ConstBytes& rest, std::size_t offset, std::size_t size) {
        require(offset + size <= rest.size(), "inline-size", "{} inline bytes run past the descriptor's end", size);
        inline_data_.insert(inline_data_.end(), rest.begin() + offset, rest.begin() + offset + size);
        rest = rest.subspan(round_up(offset + size, mlx5::segment_size));
    }

    void decode_frame_header(std::uint8_t opcode, ConstBytes& rest, FrameOffloads& offloads) {
        using Segment = mlx5::EthernetSegment;
        ConstBytes behind = rest;
        const auto ethernet = take_segment<Segment>(behind);
        if (offloads_frames_) offloads = offloads_of(ethernet, opcode);
        require(offloads_frames_ || ethernet.checksum_flags == 0, "feature-not-offered",
                "this adapter does not offer checksum offload");
        take_inline_data(rest, offsetof(Segment, header),
                         offloads.has(FrameOffloads::insert_vlan) ? 0 : +ethernet.header_size);
        require(!offloads.has(FrameOffloads::segmentation) || rest.empty() ||
                    (load<mlx5::Big32>(rest.data()) & mlx5::DataSegment::is_inline) == 0,
                "feature-not-offered", "of a large send, only the headers can be inline");
    }

    static FrameOffloads offloads_of(const mlx5::EthernetSegment& ethernet, std::uint8_t opcode) {
        using Segment = mlx5::EthernetSegment;
        require((ethernet.checksum_flags & ~(Segment::ip_checksum | Segment::transport_checksum)) == 0,
                "feature-not-offered", "this adapter does not offer the checksums of a tunnel's inner headers");
        FrameOffloads offloads{FrameOffloads::pad};
        if ((ethernet.checksum_flags & Segment::ip_checksum) != 0) offloads.flags |= FrameOffloads::ip_checksum;
        if ((ethernet.checksum_flags & Segment::transport_checksum) != 0)
            offloads.flags |= FrameOffloads::transport_checksum;
        if (opcode == mlx5::send_opcode::large_send) {
            offloads.flags |= FrameOffloads::segmentation;
            offloads.segment_size = ethernet.segment_size;
        }
        if ((ethernet.header_size & Segment::insert_vlan) == 0) return offloads;
        offloads.flags |= FrameOffloads::insert_vlan;
        if ((ethernet.header_size & Segment::service_vlan) != 0) offloads.flags |= FrameOffloads::service_vlan;
        offloads.vlan_tag = load<mlx5::Big16>(ethernet.header.data());
        return offloads;
    }

    void decode_data(ConstBytes rest, Descriptor& out) {
        while (!rest.empty()) {
            const std::uint32_t length = load<mlx5::Big32>(rest.data());
            if ((length & mlx5::DataSegment::is_inline) == 0) {
                out.sges.push_back(sge_of(take_segment<mlx5::DataSegment>(rest)));
                continue;
            }
            require(out.sges.empty(), "feature-not-offered", "inline data must come before a descriptor's pointers");
            take_inline_data(rest, sizeof(length), length & ~mlx5::DataSegment::is_inline);
        }
        if (inline_data_.empty()) return;
        out.request.inline_data = inline_data_;
        out.request.flags |= out.sges.empty() ? send_flags::inline_data : send_flags::inline_prefix;
    }

    std::unordered_map<QpNumber, QpHandle>& senders_;
    std::unique_ptr<UmrDecoder> umr_;
    std::vector<std::uint8_t> inline_data_;
    QpNumber number_;
    QpType type_;
    bool offloads_frames_;
};

class Mlx5ReceiveCodec final : public adapter::WorkQueueCodec {
public:
    Mlx5ReceiveCodec(const RingSpec& spec, PageList pages, bool shared)
        : WorkQueueCodec(mlx5_work_layout(spec, std::move(pages), mlx5::segment_size, mlx5::max_receive_size)),
          header_size_(shared || (spec.options & mlx5::signed_receives) != 0 ? mlx5::segment_size : 0),
          length_mask_((spec.options & mlx5::flagged_lengths) != 0 ? 0x7fffffff : 0xffffffff) {
        layout.producer_index = spec.record;
        polled = true;
        linked = shared;
    }

    std::uint32_t decode_index(std::uint32_t word) const override { return big_endian(word) & 0xffff; }
    std::uint32_t next_slot(ConstBytes descriptor) const override {
        return load<mlx5::LinkSegment>(descriptor.data()).next;
    }

    void decode(ConstBytes descriptor, std::uint64_t index, Descriptor& out) override {
        out.request.id = index % mlx5::work_index_modulus;
        for (ConstBytes rest = descriptor.subspan(header_size_); !rest.empty();) {
            Sge sge = sge_of(take_segment<mlx5::DataSegment>(rest));
            sge.length &= length_mask_;
            if (sge.length != 0) {
                out.sges.push_back(sge);
            } else if (raw(sge.key) == mlx5::DataSegment::end_of_list) {
                return;
            }
        }
    }

private:
    std::uint32_t header_size_;
    std::uint32_t length_mask_;
};

} // namespace

std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_send_queue(const QpInfo& qp, const RingSpec& spec, PageList pages,
                                                              std::unordered_map<QpNumber, QpHandle>& senders,
                                                              std::unique_ptr<UmrDecoder> umr) {
    RingLayout layout = mlx5_work_layout(spec, std::move(pages), mlx5::block_size, mlx5::block_size);
    // The doorbell has the index too, so this one is read only to find a doorbell missing.
    if (spec.record != BusAddress{}) layout.producer_index = spec.record + offsetof(mlx5::QpRecord, send_index);
    return std::make_unique<Mlx5SendCodec>(
        std::move(layout), qp, (spec.options & mlx5::send_options::offloads_frames) != 0, senders, std::move(umr));
}

std::unique_ptr<adapter::WorkQueueCodec> open_mlx5_receive_queue(const RingSpec& spec, PageList pages, bool shared) {
    return std::make_unique<Mlx5ReceiveCodec>(spec, std::move(pages), shared);
}

} // namespace rnicsim::interfaces
