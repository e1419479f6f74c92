#pragma once

#include <rnicsim/driver/perf/perf_side.hpp>

namespace rnicsim::driver {

/// The buffer of one end of a test, which its threads share. Its first half is sent from, and its second received into.
struct PerfBuffer {
    PerfBuffer(const PerfOptions& options, Device& device);

    Bytes source() const { return memory.bytes().first(area); }
    Bytes sink() const { return memory.bytes().subspan(area, area); }

    const std::uint32_t receive_offset;
    const std::size_t area;
    ProtectionDomain pd;
    HostBuffer memory;
    MemoryRegion region;
};

/// The QPs and CQs of one thread of a test.
class PerfQueues {
public:
    static constexpr std::size_t poll_batch = 16;

    PerfQueues(const PerfSide& side, PerfBuffer& buffer);

    const PerfSide& side() const { return side_; }
    /// Once the other end has made its queues too.
    void connect();
    /// Counts sends from 0 again, and fills the receive queues.
    void begin(std::uint32_t size);
    std::uint32_t message_size() const { return size_; }
    Bytes source() const { return buffer_.source(); }
    Bytes sink() const { return buffer_.sink(); }

    /// A request's id is its QP's index << 40, plus its number from 1.
    void post_sends(std::uint32_t qp, std::uint32_t count);
    std::uint64_t sends_posted(std::uint32_t qp) const { return posted_[qp].sends; }
    /// The request's id is its QP's index.
    void post_receive(std::uint32_t qp);
    /// Notes that a receive request has completed, and says how many are left.
    std::uint32_t retire_receive(std::uint32_t qp) { return --posted_[qp].receives; }

    CompletionQueue& send_cq() { return send_cq_; }
    CompletionQueue& receive_cq() { return receive_cq_; }
    /// Throws a DriverError for a request that failed, like the next.
    std::span<const Completion> poll(CompletionQueue& cq, std::size_t most);
    void wait(CompletionQueue& cq);

private:
    struct Posted {
        std::uint64_t sends = 0;
        std::uint32_t receives = 0; ///< not yet completed; they carry over to the next size
    };

    const PerfSide side_;
    const PerfOptions& options_;
    PerfBuffer& buffer_;
    CompletionQueue send_cq_;
    CompletionQueue receive_cq_;
    std::deque<QueuePair> qps_;
    std::optional<AddressHandle> peer_address_; ///< for datagrams
    std::vector<Posted> posted_;
    std::uint32_t size_ = 0;
    Sge sge_;
    std::vector<SendRequest> requests_;
    std::vector<Completion> completions_ =
        std::vector<Completion>(std::max<std::size_t>(poll_batch, options_.receive_depth));
};

} // namespace rnicsim::driver
