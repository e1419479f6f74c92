#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

/// Takes a QP through its life: creation, changes of state and attributes, and destruction.
class QpControl {
public:
    explicit QpControl(PortContext& port) : port_(port) {}

    Outcome<QpNumber> create(const QpSpec& spec);
    Error modify(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes);
    QpAttributes query(QpHandle handle) const;
    void destroy(QpHandle handle);

private:
    void connect(QueuePair& qp, const Route& route);
    void change_state(QueuePair& qp, QpState state, bool notify_when_drained);
    void reset(QueuePair& qp);

    PortContext& port_;
};

constexpr bool is_mtu(std::uint16_t bytes) { return std::has_single_bit(bytes) && bytes >= 256 && bytes <= 4096; }

} // namespace rnicsim::roce
