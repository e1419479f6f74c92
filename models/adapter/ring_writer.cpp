#include <rnicsim/adapter/ring_writer.hpp>

namespace rnicsim::adapter {

RingWriter::RingWriter(DmaPort& dma, const RingCodec& codec, Listener& listener, unsigned patience, std::uint64_t first)
    : dma_(dma), codec_(codec), layout_(codec.layout), listener_(listener), written_(first), released_(first),
      consumed_(first), next_look_(first + layout_.slots / 2),
      // Without a generation bit, a full ring would look empty.
      capacity_(layout_.index_modulus > layout_.slots ? layout_.slots : layout_.slots - 1), patience_(patience) {}

Bytes RingWriter::append() {
    waiting_.push(Buffer::allocate(layout_.stride));
    const Bytes entry = waiting_.back().bytes();
    std::ranges::fill(entry, 0);
    return entry;
}

void RingWriter::write_released() {
    if (failed_) return waiting_.clear();
    const std::uint64_t before = written_;
    if (layout_.overwrites && released_ - consumed_ > capacity_) consumed_ = released_ - capacity_;
    while (written_ < released_ && written_ < consumed_ + capacity_) write_entry(waiting_.pop());
    if (written_ != before) {
        futile_looks_ = 0;
        if (layout_.producer_index) {
            dma_.write(*layout_.producer_index, bytes_of(static_cast<std::uint32_t>(written_ % layout_.index_modulus)));
        }
        listener_.ring_moved();
    }

    if (!layout_.consumer_index) {
        if (written_ < released_) fail("ring-overrun", fmt::format("all {} entries are unconsumed", capacity_));
    } else if (!refreshing() && (written_ < released_ || written_ > next_look_)) {
        refresh();
    }
}

void RingWriter::write_entry(const Buffer& entry) {
    std::uint64_t position = written_++ % layout_.slots * layout_.stride;
    for (ConstBytes rest = entry.bytes(); !rest.empty();) {
        const ConstBytes part = rest.first(std::min<std::uint64_t>(rest.size(), layout_.run_from(position)));
        dma_.write(layout_.address_of(position), part, entry);
        position += part.size();
        rest = rest.subspan(part.size());
    }
}

void RingWriter::refresh() {
    if (failed_ || !layout_.consumer_index) return;
    ++reads_in_flight_;
    next_look_ = written_ + capacity_ / 2;
    dma_.read(
        *layout_.consumer_index, sizeof(std::uint32_t),
        [this, wanted = released_](Transaction& read) { take_consumer_index(read, wanted); }, this);
}

void RingWriter::take_consumer_index(const Transaction& read, std::uint64_t wanted) {
    --reads_in_flight_;
    if (failed_) return;
    failed_ = read.abandoned;
    if (failed_) return;
    if (!read.is_response_ok())
        return fail("dma-unmapped", fmt::format("the consumer index at {:#x} cannot be read", read.get_address()));
    consume(Doorbell::Index::absolute, codec_.decode_index(load<std::uint32_t>(read.get_data_ptr())));
    // An entry that came after the read left may have found room since; only an earlier one proves an overrun.
    const bool stuck = written_ < wanted && written_ - consumed_ >= capacity_;
    if (!failed_ && stuck && futile_looks_++ >= patience_) {
        fail("ring-overrun", fmt::format("all {} entries are unconsumed", capacity_));
    }
    write_released();
    if (!failed_) listener_.ring_moved();
}

void RingWriter::consume(Doorbell::Index meaning, std::uint32_t index) {
    if (failed_ || meaning == Doorbell::Index::in_memory) return;
    const auto step = meaning == Doorbell::Index::increment ? index : layout_.distance(consumed_, index);
    if (step && *step <= written_ - consumed_) {
        consumed_ += *step;
        return;
    }
    // A doorbell and a read of memory can pass each other, so an index a little behind is only stale.
    const bool stale = step && meaning == Doorbell::Index::absolute && layout_.index_modulus > 2ULL * layout_.slots &&
                       layout_.index_modulus - *step <= layout_.slots;
    if (stale || layout_.overwrites) return;
    fail("consumer-index", fmt::format("consumer index {} is not between {} and the producer index, {}", index,
                                       consumed_ % layout_.index_modulus, written_ % layout_.index_modulus));
}

Untaken RingWriter::unconsumed(const Peek& peek) const {
    if (failed_ || layout_.overwrites || written_ == consumed_) return {};
    std::optional<std::uint64_t> step = 0;
    if (std::uint32_t word = 0; layout_.consumer_index) {
        if (!peek(*layout_.consumer_index, writable_bytes_of(word))) return {};
        step = layout_.distance(consumed_, codec_.decode_index(word));
    }
    if (!step || *step > written_ - consumed_) {
        // Software skips the entry that marks a resize, but says so only at its next poll.
        if (resized_at_ == 0 || consumed_ != resized_at_) return {};
        step = 0;
    }
    return {written_ - consumed_ - *step, consumed_ + *step};
}

void RingWriter::fail(std::string_view rule, const std::string& detail) {
    failed_ = true;
    waiting_.clear();
    listener_.ring_failed(rule, detail);
}

} // namespace rnicsim::adapter
