#pragma once

#include <rnicsim/net/ethernet_port.hpp>
#include <rnicsim/net/mac_block.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::net {

/// The model's own MacBlock, with a receive buffer and priority flow control.
class Mac : public EthernetPort, public MacBlock {
public:
    TargetSocket from_engine;
    InitiatorSocket to_engine;

    struct Parameters {
        BitRate rate = gigabits_per_second(100);
        std::string framing = "ethernet";
        std::optional<std::uint64_t> receive_buffer;
        bool pfc = true;
        Duration pause_response = 1us;
        Duration pause_delay{}; ///< set by the platform: the link's round trip, and the peer's response to a pause

        void declare(ParameterList& list);
        Framing wire_framing() const { return framing == "infiniband" ? Framing::infiniband : Framing::ethernet; }
        /// The fill of the receive buffer that pauses the peer.
        std::uint64_t pause_above() const { return receive_buffer.value_or(2 * least_headroom) / 2; }
        std::uint64_t buffer_size() const;
    };

    Mac(const sc_core::sc_module_name& name, const Parameters& parameters);

    Sockets sockets() override { return {wire_out, wire_in, from_engine, to_engine}; }

protected:
    void frame_received(Buffer frame, Time at, Timing timing) override;

private:
    struct Release {
        Time at{};
        std::uint32_t bytes = 0;
    };

    void take_from_engine(Payload& payload, Time at, Timing timing);
    void frame_committed(Frame& frame, unsigned priority, Time end) override;
    void link_changed() override;
    bool may_fill_up(std::uint64_t bytes) const override {
        return pfc_ && (!arrivals_.empty() || buffered_ + bytes > pause_above_);
    }
    void admit(Buffer frame);
    void deliver(Buffer frame, Time at, Timing timing);
    void consumed(Payload& payload, Time at);
    void free_buffer_space();

    const std::uint64_t buffer_size_;
    const std::uint64_t pause_above_;
    const bool pfc_;
    std::uint64_t buffered_ = 0; ///< includes frames delivered ahead of their time
    Fifo<Release> releases_;
    Timer space_freed_{StageOrder{6}, [this] { free_buffer_space(); }};
    TimedQueue<Buffer> arrivals_{[this](Buffer& frame) { admit(std::move(frame)); }};
    Counter dropped_{*this, "rx_buffer_drops"};
};

} // namespace rnicsim::net
