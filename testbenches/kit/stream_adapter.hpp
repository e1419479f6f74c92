#pragma once

#include <rnicsim/net/ethernet_port.hpp>

#include <deque>

namespace rnicsim::kit {

/// The half of a StreamAdapter that does not depend on its width: whole frames on the wire, beats on the other side.
class BeatPort : public net::EthernetPort {
protected:
    BeatPort(const sc_core::sc_module_name& name, BitRate rate) : EthernetPort(name, {rate}) {}

    /// Up to `most` bytes of a frame that has arrived by the kernel's time, good until the next call; or none.
    ConstBytes next_beat(std::size_t most, bool& is_last);
    /// A frame that no wire could carry is an SC_ERROR.
    void take_beat(ConstBytes bytes, bool is_last);

private:
    void frame_received(Buffer frame, Time at, Timing timing) override;
    void frame_committed(Frame& /*frame*/, unsigned /*priority*/, Time /*end*/) override {}

    std::deque<std::pair<Time, Buffer>> arrived_;
    std::size_t given_ = 0; ///< of the first
    std::vector<std::uint8_t> leaving_;
    TimedQueue<Buffer> departures_{[this](Buffer& frame) {
        const unsigned priority = net::priority_of(frame.bytes());
        transmit({std::move(frame), now()}, priority);
    }};
};

/// Joins RTL with two AXI-Stream ports to a wire, whose TLM sockets are `wire_out` and `wire_in`. The streams carry
/// Ethernet frames without FCS, the first byte in the lowest bits. Frames wait here for as long as the RTL is not
/// ready. The pins' types are those of Verilator's --sc --pins-bv 2.
template <int width>
class StreamAdapter : public BeatPort {
    static_assert(width % 8 == 0 && width >= 8 && width <= 512);
    static constexpr int lanes = width / 8;

public:
    using Data = sc_dt::sc_bv<width>;
    using Keep = std::conditional_t<lanes == 1, bool, sc_dt::sc_bv<lanes>>;

    sc_core::sc_in<bool> clk{"clk"};
    // From the RTL. Always ready.
    sc_core::sc_in<Data> s_axis_tdata{"s_axis_tdata"};
    sc_core::sc_in<Keep> s_axis_tkeep{"s_axis_tkeep"};
    sc_core::sc_in<bool> s_axis_tvalid{"s_axis_tvalid"};
    sc_core::sc_out<bool> s_axis_tready{"s_axis_tready"};
    sc_core::sc_in<bool> s_axis_tlast{"s_axis_tlast"};
    // To the RTL.
    sc_core::sc_out<Data> m_axis_tdata{"m_axis_tdata"};
    sc_core::sc_out<Keep> m_axis_tkeep{"m_axis_tkeep"};
    sc_core::sc_out<bool> m_axis_tvalid{"m_axis_tvalid"};
    sc_core::sc_in<bool> m_axis_tready{"m_axis_tready"};
    sc_core::sc_out<bool> m_axis_tlast{"m_axis_tlast"};

    SC_HAS_PROCESS(StreamAdapter);
    /// `rate` is the wire's.
    explicit StreamAdapter(const sc_core::sc_module_name& name, BitRate rate = gigabits_per_second(100))
        : BeatPort(name, rate) {
        s_axis_tready.initialize(true);
        SC_METHOD(clock);
        sensitive << clk.pos();
        dont_initialize();
    }

private:
    void clock() {
        if (s_axis_tvalid.read()) receive();
        if (!m_axis_tvalid.read() || m_axis_tready.read()) offer();
    }

    void receive() {
        const sc_dt::sc_bv<lanes> keep(static_cast<std::conditional_t<lanes == 1, int, Keep>>(s_axis_tkeep.read()));
        std::array<std::uint8_t, lanes> bytes{};
        std::size_t count = 0;
        for (int lane = 0; lane < lanes; ++lane) {
            if (keep.get_bit(lane) != 0) bytes[count++] = s_axis_tdata.read().get_word(lane / 4) >> lane % 4 * 8;
        }
        take_beat(ConstBytes(bytes).first(count), s_axis_tlast.read());
    }

    void offer() {
        bool is_last = false;
        const ConstBytes bytes = next_beat(lanes, is_last);
        m_axis_tvalid.write(!bytes.empty());
        if (bytes.empty()) return;
        Data data;
        for (std::size_t lane = 0; lane < bytes.size(); ++lane)
            data.set_word(lane / 4, data.get_word(lane / 4) | std::uint32_t{bytes[lane]} << lane % 4 * 8);
        m_axis_tdata.write(data);
        m_axis_tkeep.write(static_cast<Keep>(static_cast<sc_dt::uint64>(~0ULL >> (64 - bytes.size()))));
        m_axis_tlast.write(is_last);
    }
};

} // namespace rnicsim::kit
