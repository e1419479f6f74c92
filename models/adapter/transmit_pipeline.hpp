#pragma once

#include <rnicsim/adapter/roce_datapath.hpp>
#include <rnicsim/adapter/transmit_window.hpp>
#include <rnicsim/net/mac.hpp>

namespace rnicsim::adapter {

class ReceivePipeline;

/// Takes packets from the transport as far ahead as the window allows, and sends each when its payload has been read.
class TransmitPipeline {
public:
    InitiatorSocket to_mac;

    /// Frames for the adapter itself go to `loopback`.
    TransmitPipeline(Backend& engine, const RoceParameters& parameters, const net::Mac::Parameters& port,
                     roce::Transport& transport, DmaPort& dma, HostPacer& pacer, ReceivePipeline& loopback);

    void start() { probes_.show_none(); }
    void wake() { transmitter_.wake_now(); }
    /// After a call to the transport.
    void wake_if_needed();
    [[gnu::always_inline]] void free_window(Time at, unsigned priority, std::uint32_t bytes) {
        window_.give_back_at(at, priority, bytes);
        if (closed_ != 0) transmitter_.wake_at(at);
    }
    const Stopwatch& prefetch_exhausted() const { return prefetch_exhausted_; }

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

    Time now() const { return transmitter_.now(); }
    void transmit();
    /// The least buffer that will do for a frame that has been built in `room`.
    Buffer fit_buffer(const roce::OutgoingPacket& packet, Buffer room) const;
    void watch_deadline(Time deadline);
    void close_priorities(unsigned bits);
    void start_gather(std::uint64_t sequence);
    void read_payload(std::uint64_t sequence);
    /// How many packets at the front go together, if all of them are on chip; else 0.
    std::size_t ready_burst() const;
    void send_ready_packets();
    void send(Outgoing& outgoing);
    Time departure_of(const roce::OutgoingPacket& packet);
    Time keep_gaps(const roce::OutgoingPacket& packet, Time at);
    /// The window holds work back only while no frame waits for the wire anyway.
    void time_window() { prefetch_exhausted_.set(closed_ != 0 && window_.queue_empty(), now()); }
    void take_mac_response(Transaction& frame, Time at);

    Backend& engine_;
    const RoceParameters& parameters_;
    const BitRate line_rate_;
    TransferTime buffer_time_{parameters_.buffer_rate};
    const net::Framing framing_;
    roce::Transport& transport_;
    DmaPort& dma_;
    HostPacer& pacer_;
    const bool paces_host_ = pacer_.active();
    ReceivePipeline& loopback_;

    const std::size_t room_; ///< for one frame
    const bool outlines_;    ///< nobody reads or writes a payload
    Fifo<Outgoing> outgoing_;
    std::uint64_t first_outgoing_ = 0; ///< the sequence number of the front of `outgoing_`
    TransmitWindow window_;
    unsigned closed_ = 0; ///< the priorities that the transport has been told to hold
    unsigned answered_priority_ = 0;
    Time last_departure_{};
    std::vector<Time> gap_ends_; ///< by QP handle
    Timer transmitter_{roce_stage::transmit, [this] { transmit(); }};
    Timer transport_timer_{roce_stage::time_out, [this] { transmit(); }};

    Resource transmit_unit_{engine_, "transmit"};
    Resource egress_{engine_, "egress"};
    Resource loopback_path_{engine_, "loopback"};
    Stopwatch prefetch_exhausted_;
    Counter packets_sent_{engine_, "packets_sent"};
    PacketProbes probes_{engine_, {"tx_packet", "tx_qp", "tx_opcode", "tx_psn", "tx_syndrome"}};
};

} // namespace rnicsim::adapter
