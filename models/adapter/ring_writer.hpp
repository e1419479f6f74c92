#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/adapter/omission.hpp>
#include <rnicsim/adapter/queue_formats.hpp>

namespace rnicsim::adapter {

/// Fills a ring in host memory without overwriting what software has not consumed. It reads the consumer index only
/// when the ring looks half full.
class RingWriter final : public EntrySink {
public:
    /// No call may destroy the writer.
    class Listener {
    public:
        virtual ~Listener() = default;
        /// Entries have gone out, so a later write cannot overtake them; or the consumer index has been read.
        virtual void ring_moved() = 0;
        /// The ring takes nothing more.
        virtual void ring_failed(std::string_view rule, const std::string& detail) = 0;
    };

    /// `patience` is how many more times a full ring is looked at before it counts as overrun.
    RingWriter(DmaPort& dma, const RingCodec& codec, Listener& listener, unsigned patience, std::uint64_t first = 0);
    RingWriter(const RingWriter&) = delete;
    RingWriter& operator=(const RingWriter&) = delete;
    ~RingWriter() override { dma_.cancel(this); }

    std::uint64_t next_index() const override { return written_ + waiting_.size(); }
    Bytes append() override;
    /// Sends the entries before the index `end`, as far as there is room.
    void flush(std::uint64_t end) {
        released_ = std::max(released_, end);
        write_released();
    }
    void flush() { flush(next_index()); }

    /// Takes the consumer index from a doorbell.
    void consume(Doorbell::Index meaning, std::uint32_t index);
    /// Reads the consumer index, starting now.
    void refresh();
    bool refreshing() const { return reads_in_flight_ != 0; }

    std::uint64_t written() const { return written_; }
    std::uint64_t consumed() const { return consumed_; }
    bool failed() const { return failed_; }
    /// By the consumer index as it is now. None where that cannot be known.
    Untaken unconsumed(const Peek& peek) const;

private:
    void write_released();
    void write_entry(const Buffer& entry);
    void take_consumer_index(const Transaction& read, std::uint64_t wanted);
    void fail(std::string_view rule, const std::string& detail);

    DmaPort& dma_;
    const RingCodec& codec_;
    const RingLayout& layout_;
    Listener& listener_;
    Fifo<Buffer> waiting_;
    std::uint64_t written_;
    std::uint64_t released_;
    std::uint64_t consumed_;
    std::uint64_t resized_at_ = consumed_; ///< 0 for a ring that is the first of its queue
    std::uint64_t next_look_;
    std::uint32_t capacity_;
    unsigned patience_;
    unsigned futile_looks_ = 0;
    unsigned reads_in_flight_ = 0;
    bool failed_ = false;
};

} // namespace rnicsim::adapter
