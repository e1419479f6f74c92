#include <rnicsim/adapter/effect_queue.hpp>

#include <rnicsim/adapter/receive_pipeline.hpp>

namespace rnicsim::adapter {
namespace {

/// Whether the packet brings all the data of a SEND on a connection, or of the answer to a READ or an atomic.
bool is_whole_message(const roce::Packet& packet) {
    const roce::OpcodeInfo& info = packet.info();
    if (info.kind == roce::PacketKind::atomic_ack) return true;
    return (info.kind == roce::PacketKind::send || info.kind == roce::PacketKind::read_response) &&
           info.has(roce::trait::first) && info.has(roce::trait::last) && !info.has(roce::trait::deth);
}

} // namespace

void EffectQueue::begin_packet(const roce::Packet& packet, const Buffer& frame) {
    frame_ = &frame;
    destination_ = packet.destination_qp;
    content_ = packet.info().has(roce::trait::last) ? WriteContent::message_end : WriteContent::payload;
    short_message_.expected = packet.payload.size() <= short_message_.bytes.size() && is_whole_message(packet);
}

void EffectQueue::write_memory(BusAddress address, ConstBytes data) {
    if (data.empty()) return;
    engine_.payload_accepted(destination_, data.size());
    ShortMessage& kept = short_message_;
    if (!kept.expected) return post_write(address, data);
    std::ranges::copy(data, kept.bytes.begin() + kept.size);
    kept.size += data.size();
    kept.places.push_back({address, static_cast<std::uint32_t>(data.size())});
}

void EffectQueue::write_short_message() {
    if (short_message_.size == 0) return;
    ConstBytes rest = short_message_.bytes;
    for (const roce::Extent& place : short_message_.places) {
        post_write(place.address, rest.first(place.length));
        rest = rest.subspan(place.length);
    }
    short_message_.size = 0;
    short_message_.places.clear();
}

void EffectQueue::post_write(BusAddress address, ConstBytes data) {
    const std::uint32_t misses =
        miss_translations(*engine_.translations.operator->(), translation_span_, address, data.size(), [this] {
            if (--write_misses_ == 0) release();
        });
    write_misses_ += misses;
    if (misses == 0 && held_.empty()) return dma_.write_payload(address, data, *frame_, content_);
    held_.push([this, address, content = content_, copy = Buffer::copy_of(data)] {
        dma_.write_payload(address, copy.bytes(), copy, content);
    });
}

void EffectQueue::complete(const Completion& completion, std::uint32_t slot, bool signalled) {
    ShortMessage& kept = short_message_;
    const bool takes_data = completion.opcode == Opcode::receive ||
                            (completion.opcode >= Opcode::read && completion.opcode <= Opcode::fetch_add);
    if (kept.size != 0 && takes_data && signalled && completion.status == Status::success &&
        completion.length == kept.size && held_.empty() &&
        engine_.results->complete_with_payload(completion, slot, ConstBytes(kept.bytes).first(kept.size))) {
        kept.size = 0;
        return kept.places.clear();
    }
    write_short_message();
    if (held_.empty()) return engine_.results->complete(completion, slot, signalled);
    held_.push([this, completion, slot, signalled] { engine_.results->complete(completion, slot, signalled); });
}

void EffectQueue::raise(const AsyncEvent& event) {
    if (held_.empty()) return engine_.results->raise(event);
    held_.push([this, event] { engine_.results->raise(event); });
}

void EffectQueue::release() {
    while (!held_.empty()) held_.pop()();
    receiver_.wake();
}

} // namespace rnicsim::adapter
