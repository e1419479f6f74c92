#pragma once

#include <rnicsim/driver/perf/perf_test.hpp>

namespace rnicsim::driver {

/// One end of a PerfTest: its queues and buffers, and its loops.
class PerfEnd {
public:
    /// Returns when both ends are connected.
    PerfEnd(PerfTest& test, PerfTest::End end, Device& device);

    /// The result is whole only at the client.
    PerfResult measure(std::uint32_t size);

private:
    struct Flow {
        std::uint64_t posted = 0;
        std::uint64_t completed = 0;
        std::uint64_t received = 0;
        bool posting = true;
        std::uint32_t receives_posted = 0; ///< and not yet completed; they carry over to the next size
    };

    void connect();
    /// Waits for the other end to get here too.
    void meet();
    Time read_clock();
    Bytes source() const { return buffer_.bytes().first(area_); }
    Bytes sink() const { return buffer_.bytes().subspan(area_, area_); }
    std::uint32_t receive_offset() const { return options_.transport == QpType::ud ? 40 : 0; }
    bool fetches() const { return options_.fetches(); }
    bool sends() const { return is_client_ || options_.bidirectional || (options_.latency && !fetches()); }
    bool peer_sends() const { return !is_client_ || options_.bidirectional || (options_.latency && !fetches()); }

    void post_sends(std::uint32_t qp, std::uint32_t count);
    void post_receive(std::uint32_t qp);
    std::span<const Completion> poll(CompletionQueue& cq, std::size_t most);
    Completion wait(CompletionQueue& cq);
    void wait_for_event(CompletionQueue& cq);
    PerfTest::Landed landed() const;
    /// The peer has finished: waits for what it has sent, and notes how much came and when.
    void await_data(std::uint64_t bytes_before);
    double rate_between(const PerfTest::Notice& sender, const PerfTest::Notice& receiver) const;
    void check_data() const;

    void measure_latency(PerfResult& result);
    /// False if the other end has finished instead.
    bool await_peer_message(std::uint64_t number);
    void measure_bandwidth();
    /// At each post and completion: perftest does so in a short test, to find the peak, and a timed one must.
    bool reads_clock() const { return options_.duration != 0ns || options_.iterations <= 20000; }
    bool wants_to_post(const Flow& flow, Time end) const;
    bool fill_send_queues(Time end);
    bool take_receives();

    const PerfTest& test_;
    const PerfOptions& options_;
    PerfTest::Notice& own_;
    const PerfTest::Notice& peer_;
    const bool is_client_;
    Machine& machine_;
    const std::size_t area_; ///< the buffer's first half is sent from, and its second received into
    ProtectionDomain pd_;
    HostBuffer buffer_;
    MemoryRegion region_;
    CompletionQueue send_cq_;
    CompletionQueue receive_cq_;
    std::deque<QueuePair> qps_;
    std::optional<AddressHandle> peer_address_; ///< for datagrams
    std::vector<Flow> flows_;
    std::vector<std::uint32_t> with_room_; ///< the QPs that have had a completion since they were last filled

    std::uint32_t size_ = 0;
    std::uint64_t received_ = 0;
    std::size_t qps_posting_ = 0; ///< that have not posted their last request
    Sge sge_;
    std::vector<SendRequest> requests_;
    static constexpr std::size_t poll_batch = 16;
    std::vector<Completion> completions_ =
        std::vector<Completion>(std::max<std::size_t>(poll_batch, options_.receive_depth));
};

} // namespace rnicsim::driver
