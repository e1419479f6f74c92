#pragma once

#include <rnicsim/net/frame.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::net {

/// One end of a wire, of an adapter or of a switch. It serialises frames in strict priority, obeys flow control
/// frames, and sends its own when asked to.
class EthernetPort : public Module {
public:
    InitiatorSocket wire_out;
    TargetSocket wire_in;

    bool link_up() const { return link_up_; }
    BitRate rate() const { return line_.rate; }
    /// Whether the peer keeps it from sending.
    bool paused(unsigned priority) const { return (paused_ >> priority & 1) != 0; }
    std::uint64_t queued_bytes(unsigned priority) const { return queues_[priority].bytes; }
    /// When all that waits will have left, if nothing is paused.
    Time drained_at() const;
    /// False only if, whatever it receives from now on, it will send no flow control frame within that time of its next
    /// stage and of the frames that it has committed.
    bool may_send_pause(Duration within) const;

protected:
    struct Line {
        BitRate rate;
        Framing framing = Framing::ethernet;
        Duration lookahead{}; ///< how long before its start a frame is committed, beyond the reach of a pause
    };
    struct Frame {
        Buffer buffer;
        Time ready{};
        void* origin = nullptr; ///< the subclass's own
    };

    EthernetPort(const sc_core::sc_module_name& name, const Line& line);

    void transmit(Frame frame, unsigned priority, Timing timing);
    void transmit(Frame frame, unsigned priority) { transmit(std::move(frame), priority, settings().timing); }
    /// Keeps the peer from sending at a priority, or lets it go on.
    void hold_peer(unsigned priority, bool hold);
    bool holding_peer() const { return holding_ != 0; }
    bool holding_peer(unsigned priority) const { return (holding_ >> priority & 1) != 0; }
    const Fifo<Frame>& queue(unsigned priority) const { return queues_[priority].frames; }

    /// Called ahead of `at`, when the frame's last bit arrives.
    virtual void frame_received(Buffer frame, Time at, Timing timing) = 0;
    /// The frame leaves the queue; its last bit will have left at `end`. May change the frame.
    virtual void frame_committed(Frame& frame, unsigned priority, Time end) = 0;
    virtual void link_changed() {}
    /// Whether what it has received, and so many bytes more, could make it hold its peer.
    virtual bool may_fill_up(std::uint64_t /*bytes*/) const { return true; }

private:
    struct Queue {
        Fifo<Frame> frames;
        std::uint64_t bytes = 0;
    };

    void receive(Payload& payload, Time at, Timing timing);
    void obey(const Pause& pause);
    void change_link(bool up);
    void commit_waiting(Timing timing);
    void commit(Frame frame, unsigned priority, Timing timing);
    void put_on_wire(Buffer frame, Time start, Time end, Timing timing);
    void send_pause();
    void expire_pauses();

    // What every frame touches stands together, and the rest after it.
    Line line_;
    TransferTime time_on_wire_{line_.rate};
    Duration queued_time_{};
    // Each has a bit per priority.
    std::uint8_t waiting_ = 0;
    std::uint8_t paused_ = 0;
    std::uint8_t holding_ = 0;
    std::uint8_t announced_ = 0;
    bool committing_ = false;
    bool link_up_ = true;
    Counter tx_frames_{*this, "tx_frames"};
    Counter tx_bytes_{*this, "tx_bytes", "B"};
    Counter rx_frames_{*this, "rx_frames"};
    Counter rx_bytes_{*this, "rx_bytes", "B"};
    Resource wire_{*this, "transmitter"};
    Timer wire_free_{StageOrder{5}, [this] { commit_waiting(settings().timing); }};
    std::array<Queue, priorities> queues_;

    std::array<Time, priorities> paused_until_{};
    TimedQueue<Pause> pauses_{StageOrder{1}, [this](Pause& pause) { obey(pause); }};
    TimedQueue<bool> link_changes_{StageOrder{2}, [this](bool& up) { change_link(up); }};
    Timer pause_ends_{StageOrder{3}, [this] { expire_pauses(); }};
    Timer pause_due_{StageOrder{4}, [this] { send_pause(); }};

    Probe tx_frame_{*this, "tx_frame", 4, frame_kind_names};
    Probe rx_frame_{*this, "rx_frame", 4, frame_kind_names};
    Probe paused_probe_{*this, "paused", priorities};
    Probe holding_probe_{*this, "pausing_peer", priorities};
    Probe link_down_probe_{*this, "link_down", 1};
    Counter tx_pauses_{*this, "tx_pause_frames"};
    Counter rx_pauses_{*this, "rx_pause_frames"};
};

} // namespace rnicsim::net
