#pragma once

#include <rnicsim/roce/port.hpp>

namespace rnicsim::roce {

/// Checks and carries out the requests that arrive for a QP.
class Responder {
public:
    Responder(Port& port, QueuePair& qp) : port_(port), qp_(qp), inbound_(qp.inbound) {}

    void post_receive(const ReceiveRequest& request, Origin origin);
    /// Adds to `needs`, and changes nothing else.
    void prerequisites(const Packet& packet, Prerequisites& needs) const;
    void receive(const Packet& packet, std::optional<std::uint64_t> atomic_operand);
    void receive_datagram(const Packet& packet, std::uint16_t pkey_index);
    void receive_frame(const Packet& packet);

private:
    bool check_reliable_sequence(const Packet& packet);
    bool check_unreliable_sequence(const Packet& packet);
    bool continues_properly(const OpcodeInfo& info) const;
    Verdict check_request(const Packet& packet) const;
    Verdict check_operation(const Packet& packet) const;
    Verdict check_shared_queue(const Packet& packet) const;
    Verdict check_length(const Packet& packet) const;
    Verdict check_write_length(const Packet& packet) const;
    Access remote_access(const Packet& packet) const;
    Placement check_remote_key(const Packet& packet, const Access& access);
    bool take_receive();

    bool execute_send(const Packet& packet);
    bool execute_write(const Packet& packet);
    void execute_read(const Packet& packet);
    void execute_atomic(const Packet& packet, std::optional<std::uint64_t> operand);
    bool deliver(const Packet& packet, std::uint64_t offset, ConstBytes data, std::uint64_t end);
    void accept(const Packet& packet, std::uint32_t psns);
    Completion completion_for(const Packet& packet) const;

    void refuse(const Packet& packet, Syndrome syndrome, Violation broken);
    void fail_receive(const Packet& packet, Status status, Verdict cause);
    std::string subject(const Packet& packet) const;

    Port& port_;
    QueuePair& qp_;
    InboundState& inbound_;
};

} // namespace rnicsim::roce
