#pragma once

#include <rnicsim/roce/packet.hpp>
#include <rnicsim/tlm/module.hpp>

namespace rnicsim::adapter {

/// What the waves show of the packets of one direction.
class PacketProbes {
public:
    /// The signals' names: the pulse, QP, opcode, PSN and syndrome.
    PacketProbes(Module& owner, const std::array<std::string_view, 5>& names)
        : pulse_(owner, names[0], 1), qp_(owner, names[1], 24),
          opcode_(owner, names[2], 8, roce::packet_opcode_names()), psn_(owner, names[3], 24),
          syndrome_(owner, names[4], 8, roce::syndrome_names()) {}

    bool attached() const { return pulse_.attached(); }
    void show_none() {
        opcode_.set(roce::shown_as_none);
        syndrome_.set(roce::shown_as_none);
    }
    /// `qp` is this adapter's own.
    [[gnu::cold]] void show(const roce::Packet& packet, QpNumber qp, Time at) {
        pulse_.pulse(1, at);
        qp_.set(raw(qp), at);
        opcode_.set(raw(packet.opcode), at);
        psn_.set(packet.psn.value(), at);
        syndrome_.set(packet.info().has(roce::trait::aeth) ? raw(packet.syndrome) : roce::shown_as_none, at);
    }

private:
    Probe pulse_;
    Probe qp_;
    Probe opcode_;
    Probe psn_;
    Probe syndrome_;
};

} // namespace rnicsim::adapter
