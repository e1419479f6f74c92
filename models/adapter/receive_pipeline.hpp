#pragma once

#include <rnicsim/adapter/effect_queue.hpp>

namespace rnicsim::adapter {

class TransmitPipeline;

/// Gives received packets to the transport, in order, each when its QP's context, a receive request and an atomic's
/// operand are at hand.
class ReceivePipeline {
public:
    TargetSocket from_mac;

    ReceivePipeline(Backend& engine, const RoceParameters& parameters, BitRate line_rate, roce::Transport& transport,
                    DmaPort& dma, HostPacer& pacer, EffectQueue& effects, TransmitPipeline& transmitter);

    void start() { probes_.show_none(); }
    /// The frame holds its place in the transmit window until it has been processed.
    void loop_back(const Buffer& frame, Time at, const roce::OutgoingPacket& packet);
    /// Something that may have held the next packet up has gone.
    void wake() {
        if (has_packet()) receiver_.wake_now();
    }
    const Stopwatch& write_window_exhausted() const { return write_window_exhausted_; }

private:
    struct Arrival {
        Buffer frame;
        Time time{};
        Payload* unanswered = nullptr;  ///< the MAC's transaction, which holds space in its receive buffer
        std::uint16_t window_bytes = 0; ///< of a looped-back frame, which holds space in the transmit window
        std::uint8_t priority = 0;
        QpHandle sender = roce::from_wire;
    };
    struct Incoming {
        Arrival arrival;
        roce::Packet packet;
        std::uint8_t misses = 0; ///< of its QP's context, and of the request that it answers
    };
    /// What the packet at the head of the receive pipeline has asked for so far.
    struct Preparation {
        bool checked = false;
        bool waiting = false;
        bool matched = false;
        std::size_t searches = 0;
        std::optional<std::uint64_t> operand;
    };

    Time now() const { return receiver_.now(); }
    bool has_packet() const { return !incoming_.empty() || releasing_; }
    void accept(Payload& payload, Time at, Timing timing);
    Time received_by(Time at, std::size_t bytes);
    void admit(Arrival& arrival);
    void receive();
    bool receive_released();
    void process(const roce::Packet& packet, const Buffer& frame);
    bool prepare(const roce::Packet& packet);
    /// Says whether the packet now waits to be matched with a receive request.
    bool match_receive(const roce::Packet& packet);
    void release(const Arrival& arrival);
    void resume_receiving();

    Backend& engine_;
    const RoceParameters& parameters_;
    const BitRate line_rate_;
    TransferTime buffer_time_{parameters_.buffer_rate};
    roce::Transport& transport_;
    DmaPort& dma_;
    HostPacer& pacer_;
    const bool paces_host_ = pacer_.active();
    EffectQueue& effects_;
    TransmitPipeline& transmitter_;

    TimedQueue<Arrival> arrivals_{roce_stage::arrival, [this](Arrival& arrival) { admit(arrival); }};
    Fifo<Incoming> incoming_;
    std::uint64_t first_incoming_ = 0;
    std::unique_ptr<roce::ReleasedPacket> released_;
    bool releasing_ = false; ///< `released_` goes before all of `incoming_`
    Preparation preparation_;
    roce::Prerequisites needs_;
    Timer operation_done_{roce_stage::operation_done, [this] { resume_receiving(); }};
    Timer receiver_{roce_stage::receive, [this] { receive(); }};

    Resource receive_unit_{engine_, "receive"};
    Resource atomics_{engine_, "atomics"};
    std::optional<Resource> matching_; ///< if that takes time
    Stopwatch write_window_exhausted_;
    Counter packets_received_{engine_, "packets_received"};
    PacketProbes probes_{engine_, {"rx_packet", "rx_qp", "rx_opcode", "rx_psn", "rx_syndrome"}};
};

} // namespace rnicsim::adapter
