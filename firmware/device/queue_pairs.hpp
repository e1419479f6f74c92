#pragma once

#include <rnicsim/device/port_tables.hpp>
#include <rnicsim/device/shared_receive_queues.hpp>

namespace rnicsim::device {

/// The QPs. Their states and attributes are the transport's.
class QueuePairs {
public:
    QueuePairs(const Capabilities& limits, Hardware& hardware, roce::Control& transport, const PortTables& port,
               ProtectionDomains& pds, CompletionQueues& cqs, SharedReceiveQueues& srqs)
        : limits_(limits), hardware_(hardware), transport_(transport), port_(port), pds_(pds), cqs_(cqs), srqs_(srqs) {}

    Reply run(const command::CreateQp& command, std::vector<PageList>& pages);
    Reply run(const command::ModifyQp& command);
    Reply run(const command::QueryQp& command);
    Reply run(const command::DestroyQp& command);
    void clear();

    /// Moves a QP to ERR. False if it is gone, in RESET or in ERR.
    bool fail(QpHandle qp);
    /// Refuses a QP that does not exist, like the next.
    void check(QpHandle qp) { qps_.at(qp); }
    QpType type_of(QpHandle qp) { return qps_.at(qp).info.type; }
    void count_group(QpHandle qp, int change) { qps_.at(qp).groups += change; }
    void count_flow(QpHandle qp, int change) { qps_.at(qp).flows += change; }
    std::vector<QpHandle> handles() const { return qps_.handles(); }
    std::vector<QpHandle> users_of(CqHandle cq);
    std::vector<QpHandle> users_of(SrqHandle srq);
    std::size_t size() const { return qps_.size(); }

private:
    struct Qp {
        QpInfo info;
        std::uint32_t groups = 0;
        std::uint32_t flows = 0;
    };

    void check_type(const command::CreateQp& command) const;
    void check_creation(const command::CreateQp& command);
    void check_number(QpNumber number) const;
    void count_references(const Qp& qp, int change);

    const Capabilities& limits_;
    Hardware& hardware_;
    roce::Control& transport_;
    const PortTables& port_;
    ProtectionDomains& pds_;
    CompletionQueues& cqs_;
    SharedReceiveQueues& srqs_;
    HandleTable<QpHandle, Qp> qps_{"QP", "qps"};
    bool has_gsi_qp_ = false;
};

} // namespace rnicsim::device
