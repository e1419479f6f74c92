/// The responder on a port of the fabric, where a simulated host writes to it across a lossy link and the fixture's
/// scoreboard judges. Arguments are parameters, as PATH=VALUE.
#include "Vresponder.h"

#include <rnicsim/kit/fixture.hpp>
#include <rnicsim/kit/stream_adapter.hpp>

#include <iostream>

using namespace rnicsim;
using sc_core::sc_signal;
using sc_dt::sc_bv;

/// The RTL with its clock, its settings and its memory.
class Responder : public sc_core::sc_module, public conformance::Design {
public:
    kit::StreamAdapter<64> port{"port"};

    SC_HAS_PROCESS(Responder);
    explicit Responder(const sc_core::sc_module_name& name) : sc_module(name) {
        rtl_.clk(clock_);
        port.clk(clock_);
        wire(rtl_.s_axis_tdata, port.m_axis_tdata);
        wire(rtl_.s_axis_tkeep, port.m_axis_tkeep);
        wire(rtl_.s_axis_tvalid, port.m_axis_tvalid);
        wire(rtl_.s_axis_tready, port.m_axis_tready);
        wire(rtl_.s_axis_tlast, port.m_axis_tlast);
        wire(rtl_.m_axis_tdata, port.s_axis_tdata);
        wire(rtl_.m_axis_tkeep, port.s_axis_tkeep);
        wire(rtl_.m_axis_tvalid, port.s_axis_tvalid);
        wire(rtl_.m_axis_tready, port.s_axis_tready);
        wire(rtl_.m_axis_tlast, port.s_axis_tlast);
        wire(rtl_.mem_offset);
        wire(rtl_.mem_data);
        wire(rtl_.mem_strobe);
        wire(rtl_.qp) = raw(endpoint.qp);
        wire(rtl_.base) = static_cast<sc_dt::uint64>(endpoint.address);
        wire(rtl_.key) = raw(endpoint.key);
        wire(rtl_.writable) = true;
        SC_METHOD(store);
        sensitive << clock_.posedge_event();
    }

    conformance::Endpoint connect(const conformance::Connection& connection) override {
        memory_.assign(connection.bytes, 0);
        peer_qp_ = raw(connection.peer_qp);
        first_psn_ = connection.receive_psn;
        mtu_ = connection.mtu;
        size_ = connection.bytes;
        reset_ = true;
        wait(2 * clock_.period());
        reset_ = false;
        enable_ = true;
        return endpoint;
    }
    void disconnect(QpNumber /*qp*/) override { enable_ = false; }
    void write_memory(QpNumber /*qp*/, std::uint64_t address, ConstBytes data) override {
        std::ranges::copy(data, &memory_.at(address - endpoint.address));
    }
    void read_memory(QpNumber /*qp*/, std::uint64_t address, Bytes data) override {
        std::copy_n(&memory_.at(address - endpoint.address), data.size(), data.begin());
    }

private:
    static constexpr conformance::Endpoint endpoint{QpNumber{5}, 0x8000'0000, MemoryKey{0x1234}};

    /// Joins ports by a new signal.
    template <typename Port, typename... Others>
    sc_signal<typename Port::data_type>& wire(Port& port, Others&... others) {
        auto signal = std::make_shared<sc_signal<typename Port::data_type>>();
        port(*signal);
        (others(*signal), ...);
        signals_.push_back(signal);
        return *signal;
    }

    void store() {
        for (int lane = 0; lane < 8 && rtl_.mem_strobe.read().get_bit(lane) != 0; ++lane)
            memory_.at(rtl_.mem_offset.read().to_uint() + lane) = rtl_.mem_data.read().to_uint64() >> 8 * lane;
    }

    sc_core::sc_clock clock_{"clock", 4, sc_core::SC_NS};
    Vresponder rtl_{"rtl"};
    std::vector<std::shared_ptr<void>> signals_;
    sc_signal<bool>& reset_ = wire(rtl_.rst);
    sc_signal<bool>& enable_ = wire(rtl_.enable);
    sc_signal<sc_bv<24>>& peer_qp_ = wire(rtl_.peer_qp);
    sc_signal<sc_bv<24>>& first_psn_ = wire(rtl_.first_psn);
    sc_signal<sc_bv<13>>& mtu_ = wire(rtl_.mtu);
    sc_signal<sc_bv<32>>& size_ = wire(rtl_.size);
    std::vector<std::uint8_t> memory_;
};

extern "C" int sc_main(int count, char** arguments) {
    kit::Fixture bench("systemc_bench");
    bench.set("fabric.hosts", "1");
    bench.set("link.loss", "1%");
    for (const std::string argument : std::span(arguments, count).subspan(1))
        bench.set(argument.substr(0, argument.find('=')), argument.substr(argument.find('=') + 1));

    Responder responder("responder"); // built for port 1: 10.0.0.2
    const std::size_t port = bench.attach(responder.port, responder, "responder=write");
    const bool passed = bench.run([&] {
        bench.send({{Opcode::write, 5000}, {Opcode::write, 64, kit::Mistake::remote_key}}, 0, port);
        for (int round = 0; round < 3; ++round) bench.random_round({.hosts = {0, port}, .most_bytes = 9000});
    });
    std::cout << bench.statistic("responder.port", "rx_frames") << " frames have reached the RTL\n";
    return passed ? 0 : 1;
}
