/// The mlx5 family's completion entries, in version 1: they name a queue by its user index.
#include <rnicsim/abi/frame_report.hpp>
#include <rnicsim/interfaces/mlx5/mlx5_codecs.hpp>

namespace rnicsim::interfaces {
namespace {

class Mlx5CompletionCodec final : public adapter::CompletionCodec {
public:
    Mlx5CompletionCodec(RingLayout ring, std::span<const std::uint16_t> pkeys)
        : CompletionCodec(std::move(ring)), pkeys_(pkeys) {}

    std::uint32_t decode_index(std::uint32_t word) const override { return big_endian(word) & mlx5::number_mask; }

    std::size_t payload_room(const QpInfo& qp, bool receive) const override {
        const std::uint32_t option = receive ? mlx5::qp_options::scatter_receives : mlx5::qp_options::scatter_responses;
        if ((qp.user_index & option) == 0) return 0;
        // The provider looks in the wrong place for a response that lies before a 64-byte entry.
        return receive ? layout.stride / 2 : short_payload;
    }

    void encode(const adapter::CompletionRecord& record, EntrySink& sink) override {
        if (!record.signalled) return;
        const Completion& completion = record.completion;
        const std::uint32_t opcode = completion.is_receive() ? 0 : code_of(completion.opcode);
        Entry entry{.user_index = record.qp.user_index & mlx5::number_mask,
                    .length = completion.length,
                    .timestamp = static_cast<std::uint64_t>(record.time / mlx5::clock_period),
                    .opcode_and_qp = opcode << 24 | raw(record.qp.number),
                    .index = static_cast<std::uint16_t>(completion.id),
                    .kind_and_owner = static_cast<std::uint8_t>(raw(kind_of(completion)) << 4)};
        if (completion.status != Status::success) {
            entry.timestamp = syndrome_of(completion.status);
        } else if (completion.is_receive()) {
            describe_arrival(completion, entry);
            if (record.qp.type == QpType::gsi && completion.pkey_index < pkeys_.size())
                entry.immediate = pkeys_[completion.pkey_index];
        }

        const bool is_long = record.payload.size() > short_payload;
        if (!record.payload.empty()) entry.kind_and_owner |= is_long ? Entry::scattered_64 : Entry::scattered_32;
        const Bytes slot = append(entry, sink);
        std::ranges::copy(record.payload,
                          is_long || !completion.is_receive() ? slot.begin() : slot.end() - sizeof(entry));
    }

    std::uint64_t close_for_resize(EntrySink& sink) override {
        append({.kind_and_owner = raw(mlx5::EntryKind::resize) << 4}, sink);
        return sink.next_index();
    }

private:
    using Entry = mlx5::CompletionEntry;
    static constexpr std::size_t short_payload = 32;

    Bytes append(Entry entry, EntrySink& sink) const {
        entry.kind_and_owner |= mlx5::owner_bit(sink.next_index(), layout.slots);
        const Bytes slot = sink.append();
        store(slot.last(sizeof(entry)).data(), entry);
        return slot;
    }

    static std::uint8_t code_of(Opcode opcode) {
        return opcode == Opcode::fast_register ? mlx5::send_opcode::umr : mlx5::code_of(opcode);
    }

    static mlx5::EntryKind kind_of(const Completion& completion) {
        using enum mlx5::EntryKind;
        if (completion.status != Status::success) return completion.is_receive() ? receive_error : request_error;
        if (!completion.is_receive()) return request;
        if (completion.opcode == Opcode::receive_write_with_immediate) return write_with_immediate;
        if ((completion.flags & completion_flags::has_invalidated_key) != 0) return send_with_invalidate;
        return (completion.flags & completion_flags::has_immediate) != 0 ? send_with_immediate : send;
    }

    static std::uint64_t syndrome_of(Status status) {
        const auto* entry = std::ranges::find(mlx5::syndromes, status, &std::pair<Status, std::uint8_t>::first);
        return entry != mlx5::syndromes.end() ? entry->second : 0xff;
    }

    [[gnu::noinline]] static void describe_frame(const FrameReport& report, Entry& entry) {
        const unsigned network = report.network == FrameNetwork::ipv4   ? 2
                                 : report.network == FrameNetwork::ipv6 ? 1
                                                                        : 0;
        const unsigned tcp = !report.acknowledges ? 1 : report.has_data ? 4 : 3;
        const unsigned transport = report.transport == FrameTransport::tcp   ? tcp
                                   : report.transport == FrameTransport::udp ? 2
                                                                             : 0;
        entry.hash = report.hash.value;
        entry.hashed = static_cast<std::uint8_t>(raw(report.hash.ports) << 6 | raw(report.hash.addresses) << 2);
        entry.sum = report.sum;
        entry.checks_passed = 1 | (report.network_ok ? 2 : 0) | (report.transport_ok ? 4 : 0);
        entry.headers = static_cast<std::uint8_t>(transport << 4 | network << 2);
        entry.flags_and_source_qp = entry.immediate = 0;
        entry.opcode_and_qp = report.tag;
    }

    static void describe_arrival(const Completion& completion, Entry& entry) {
        const auto has = [&](std::uint8_t flag) { return (completion.flags & flag) != 0; };
        const auto type = static_cast<std::uint32_t>(std::ranges::find(mlx5::packet_types, completion.network) -
                                                     mlx5::packet_types.begin());
        entry.flags_and_source_qp =
            (has(completion_flags::has_grh) ? Entry::has_grh : 0) | type << 24 | raw(completion.source_qp);
        entry.immediate = entry.kind() == mlx5::EntryKind::send ? completion.pkey_index : completion.immediate;
        if (has(completion_flags::solicited)) entry.kind_and_owner |= Entry::solicited;
        if (has(has_frame_report)) describe_frame(frame_report_of(completion), entry);
        if (!has(completion_flags::has_vlan)) return;
        entry.headers |= Entry::has_vlan;
        entry.vlan_tag = static_cast<std::uint16_t>(completion.service_level << 13 | completion.vlan);
    }

    std::span<const std::uint16_t> pkeys_;
};

} // namespace

std::unique_ptr<adapter::CompletionCodec> open_mlx5_completion_queue(const RingSpec& spec, PageList pages,
                                                                     std::span<const std::uint16_t> pkeys) {
    require_binary_size(spec);
    require(spec.stride == 64 || spec.stride == 128, "ring-geometry", "a CQ's slots are 64 or 128 bytes long, not {}",
            spec.stride);
    RingLayout layout(spec, std::move(pages), mlx5::number_mask + 1);
    layout.overwrites = (spec.options & mlx5::ignores_overrun) != 0;
    if (!layout.overwrites) layout.consumer_index = spec.record;
    return std::make_unique<Mlx5CompletionCodec>(std::move(layout), pkeys);
}

} // namespace rnicsim::interfaces
