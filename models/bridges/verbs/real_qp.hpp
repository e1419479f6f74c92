#pragma once

#include <rnicsim/verbs/completion_channel.hpp>
#include <rnicsim/verbs/gid_table.hpp>
#include <rnicsim/verbs/memory_regions.hpp>

#include <functional>

namespace rnicsim::verbs {

/// A queue pair of the real device, and the requests in it. The GSI has no real QP: the machine's kernel owns QP 1.
class RealQp {
public:
    /// `completed_locally` is called for each request that completes without the real device.
    RealQp(const roce::QpSpec& spec, ibv_pd* pd, const GidTable& gids, MemoryRegions& regions,
           std::function<void()> completed_locally);

    /// For every type but the GSI.
    Error create(CompletionChannel& channel, ibv_cq* receive_cq, ibv_srq* srq);
    /// Null for the GSI.
    ibv_qp* get() const { return real_.get(); }
    const roce::QpSpec& spec() const { return spec_; }
    bool in_error() const { return attributes_.state == QpState::error; }

    Error modify(std::uint32_t mask, const QpAttributes& attributes);
    QpAttributes query() const;
    Error attach_multicast(const Gid& group);
    Error detach_multicast(const Gid& group);

    WorkRequest& record_send(std::uint64_t wr_id, const SendRequest& request, std::uint32_t slot);
    /// Gives a recorded send to the real device. Anything but success is the status to complete it with.
    Status start_send(std::uint64_t wr_id, const SendRequest& request, WorkRequest& record);
    void post_receive(std::uint64_t wr_id, const ReceiveRequest& request, roce::Origin origin);
    /// An error also moves the QP to ERR.
    void complete_locally(WorkRequest& request, Status status);
    /// Fills in a request of this QP, or of its SRQ, from the real device's completion.
    void complete(WorkRequest& request, const ibv_wc& real);

    WorkRequests& sends() { return sends_; }
    WorkRequests& receives() { return receives_; }

private:
    bool address_datagram(const Datagram& datagram, WorkRequest& request, ibv_send_wr& real);

    roce::QpSpec spec_;
    ibv_pd* pd_;
    const GidTable& gids_;
    MemoryRegions& regions_;
    std::function<void()> completed_locally_;
    QpAttributes attributes_;
    WorkRequests sends_;
    WorkRequests receives_;
    std::pair<AddressVector, std::shared_ptr<ibv_ah>> last_path_;
    RealCq send_cq_; ///< every real send is signalled, so the driver's CQ might be too small
    Owned<ibv_qp, ibv_destroy_qp> real_;
};

} // namespace rnicsim::verbs
