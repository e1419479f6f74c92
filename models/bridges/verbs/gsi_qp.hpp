#pragma once

#include <rnicsim/verbs/queue_pair.hpp>

namespace rnicsim::verbs {

/// A driver's QP 1. The real port's belongs to this machine's kernel, so the datagrams are copied to and from an agent.
class GsiQp final : public QueuePair, private DatagramSwitch::Member {
public:
    GsiQp(QueueContext& context, const roce::QpSpec& spec, Domain pd);
    ~GsiQp() override;

    QpNumber number() const override { return gsi_qp_number; }

private:
    void start(Send& send, Status& status_if_refused) override;
    bool take(const ManagementDatagram& datagram, Time at) override;
    void fill(Receive& request, const ManagementDatagram& datagram, const GidEntry& own);
};

} // namespace rnicsim::verbs
