#pragma once

#include <rnicsim/adapter/backend.hpp>
#include <rnicsim/adapter/transmit_window.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/roce/transport.hpp>

namespace rnicsim::adapter {

/// Gives the RoCE transport its time. A packet is sent when its payload has been read by DMA; a received one is
/// processed, in order, when its QP's context, a receive request and an atomic's operand are at hand.
class RoceEngine : public Backend, private roce::Environment {
public:
    InitiatorSocket to_mac;
    TargetSocket from_mac;

    struct Parameters {
        Duration transmit_latency = 150ns;
        Duration receive_latency = 150ns;
        Duration gather_latency = 0ns;
        Duration response_latency = 0ns;
        Duration packet_time = 6ns;
        Duration message_gap = 0ns;
        BitRate buffer_rate = gigabits_per_second(1600);
        Duration atomic_time = 20ns;
        Duration atomic_latency = 0ns;
        Duration prefetch_time = 2500ns;
        std::uint64_t write_window = 64 * KiB;
        std::uint64_t translation_span = 32 * KiB;
        std::uint64_t mtu = 4096;
        roce::Transport::Settings transport; ///< its MAC address, line rate and MTU are set by the engine
        /// If set, payloads pass to and from the host no faster: each way, and both ways together. For `lt`, whose DMA
        /// takes no turns.
        std::optional<BitRate> pcie_rate;
        std::optional<BitRate> memory_rate;
        void declare(ParameterList& list);
    };

    RoceEngine(const sc_core::sc_module_name& name, const Parameters& parameters, const net::Mac::Parameters& port,
               BackendHost& host, ContextCache& contexts, ContextCache& translations);

    void set_link_up(bool up);

    roce::Control& control() override { return transport_; }
    void set_mac(const MacAddress& mac) override { transport_.set_mac(mac); }
    void prepare_for_control() override;
    void post_send(QpHandle qp, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle qp, const ReceiveRequest& request, roce::Origin origin) override;
    void post_shared_receive(SrqHandle srq, const ReceiveRequest& request, roce::Origin origin) override;
    std::vector<Statistic> statistics() const override;
    std::vector<Limit> limits() const override;

private:
    struct Outgoing {
        Buffer buffer;
        roce::OutgoingPacket packet;
        std::uint32_t misses = 0; ///< cache fills to wait for before the reads start
        std::uint32_t reads = 0;
        bool gathered = true;
        bool abandoned = false; ///< see Transaction
        Time taken{};
    };
    struct Arrival {
        Buffer frame;
        Time time{};
        Payload* unanswered = nullptr;  ///< the MAC's transaction, which holds space in its receive buffer
        std::uint32_t window_bytes = 0; ///< of a looped-back frame, which holds space in the transmit window
        std::uint8_t priority = 0;
    };
    struct Incoming {
        Arrival arrival;
        roce::Packet packet;
        bool context_missing = false;
    };
    /// What the packet at the head of the receive pipeline has asked for so far.
    struct Preparation {
        bool checked = false;
        bool waiting = false;
        std::size_t searches = 0;
        std::optional<std::uint64_t> operand;
    };

    /// The data of a short message, kept back while its completion may turn out to have room for it.
    struct ShortMessage {
        std::array<std::uint8_t, 64> bytes{};
        std::size_t size = 0;
        std::vector<roce::Extent> places;
        bool expected = false;
    };

    // Transmit pipeline.
    void transmit();
    /// After a call to the transport.
    void wake_transmitter_if_needed();
    void watch_deadline(Time deadline);
    void close_priorities(unsigned bits);
    void start_gather(std::uint64_t sequence);
    void read_payload(std::uint64_t sequence);
    void send_ready_packets();
    void send(Outgoing& outgoing);
    Time departure_of(const roce::OutgoingPacket& packet);
    /// The window holds work back only while no frame waits for the wire anyway.
    void time_window() { prefetch_exhausted_.set(closed_ != 0 && window_.queue_empty(), now()); }
    [[gnu::always_inline]] void free_window(Time at, unsigned priority, std::uint32_t bytes) {
        window_.give_back_at(at, priority, bytes);
        if (closed_ != 0) transmitter_.wake_at(at);
    }
    void take_mac_response(Transaction& frame, Time at);
    /// In `lt`: when `bytes` of payload, due at `at`, will have passed the host's PCI Express link and memory.
    [[gnu::cold]] Time pass_host(std::optional<Resource>& direction, Time at, std::size_t bytes);
    /// Starts a fill for each missing translation of the range, and counts them.
    template <typename Filled>
    std::uint32_t miss_translations(BusAddress address, std::size_t size, const Filled& filled) {
        const int shift = std::countr_zero(parameters_.translation_span);
        std::uint32_t misses = 0;
        for (std::uint64_t key = raw(address) >> shift; key <= (raw(address) + size - 1) >> shift; ++key) {
            if (translations_.holds(key)) [[likely]]
                continue;
            translations_.fill(filled);
            ++misses;
        }
        return misses;
    }

    // Receive pipeline.
    void accept(Payload& payload, Time at, Timing timing);
    Time received_by(Time at, std::size_t bytes);
    void admit(Arrival& arrival);
    void receive();
    bool prepare(const roce::Packet& packet);
    void release(const Arrival& arrival);
    void resume_receiving();
    /// Its process has ended, so it falls silent, as it will when it is destroyed.
    void abandon(QpHandle qp) { transport_.modify_qp(qp, qp_mask::state, {.state = QpState::error}); }

    // The transport's effects. While a write waits for its translation, they are held back behind it.
    void write_memory(BusAddress address, ConstBytes data) override;
    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    void raise(const AsyncEvent& event) override;
    void diagnose(const Diagnosis& diagnosis) override { host_.diagnose(diagnosis); }
    std::uint64_t unfetched_receives(SrqHandle srq) const override { return host_.unfetched_receives(srq); }
    void post_write(BusAddress address, ConstBytes data);
    void write_short_message();
    void release_effects();

    Parameters parameters_;
    BitRate line_rate_;
    net::Framing framing_;
    BackendHost& host_;
    ContextCache& contexts_;
    ContextCache& translations_;
    roce::Transport transport_;

    Fifo<Outgoing> outgoing_;
    std::uint64_t first_outgoing_ = 0; ///< the sequence number of the front of `outgoing_`
    TransmitWindow window_;
    unsigned closed_ = 0; ///< the priorities that the transport has been told to hold
    unsigned answered_priority_ = 0;
    const bool paces_host_ = parameters_.pcie_rate || parameters_.memory_rate;
    Time last_departure_{};

    TimedQueue<Arrival> arrivals_{[this](Arrival& arrival) { admit(arrival); }};
    Fifo<Incoming> incoming_;
    std::uint64_t first_incoming_ = 0;
    Preparation preparation_;
    ShortMessage short_message_;
    roce::Prerequisites needs_;
    Fifo<std::function<void()>> held_effects_;
    std::uint32_t write_misses_ = 0;
    Timer atomic_done_{[this] { resume_receiving(); }};
    Timer receiver_{[this] { receive(); }};
    // Built last, so that all that happens at one instant shares one pass, and one ACK.
    Timer transmitter_{[this] { transmit(); }};
    Timer transport_timer_{[this] { transmit(); }};

    Resource transmit_unit_{*this, "transmit"};
    Resource receive_unit_{*this, "receive"};
    Resource egress_{*this, "egress"};
    Resource atomics_{*this, "atomics"};
    Resource loopback_{*this, "loopback"};
    std::optional<Resource> dma_reads_; ///< with a `pcie_rate`, like the next
    std::optional<Resource> dma_writes_;
    std::optional<Resource> memory_;
    Stopwatch prefetch_exhausted_;
    Stopwatch write_window_exhausted_;
    Counter packets_sent_{*this, "packets_sent"};
    Counter packets_received_{*this, "packets_received"};
    Probe sent_{*this, "tx_packet", 1};
    Probe sent_opcode_{*this, "tx_opcode", 8};
    Probe sent_psn_{*this, "tx_psn", 24};
    Probe received_{*this, "rx_packet", 1};
    Probe received_opcode_{*this, "rx_opcode", 8};
    Probe received_psn_{*this, "rx_psn", 24};
};

} // namespace rnicsim::adapter
