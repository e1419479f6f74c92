#pragma once

#include <rnicsim/verbs/queue_context.hpp>

namespace rnicsim::verbs {

/// A receive request from its posting until its completion is reported.
struct Receive {
    Completion completion; ///< a status other than success before it is done is a fault of its own
    std::uint32_t slot = 0;
    bool done = false;
    std::vector<Sge> sges;
    std::optional<device::Refusal> cause; ///< of that fault, told when a message takes the request
    std::vector<Registration> temporary;
};

/// The receive requests of one QP, or of all that share them.
class PostedReceives {
public:
    using RealPost = std::function<int(ibv_recv_wr*)>;

    PostedReceives(QueueContext& context, Domain pd, std::uint32_t most_sges)
        : context_(context), pd_(pd), most_sges_(most_sges) {}

    /// By the wr_id that the real device is given, which rises with each request.
    std::map<std::uint64_t, Receive>& all() { return requests_; }
    std::size_t room_within(std::size_t capacity) const { return capacity - std::min(capacity, requests_.size()); }

    Receive& add(const ReceiveRequest& request, roce::Origin origin);
    /// Gives the newest to the real device. One at fault goes without SGEs, and so fails when a message takes it.
    /// Returns an errno.
    int hand_over(const RealPost& post);
    /// Fills in a request from the real device's completion. Null for one from before a reset.
    Receive* complete(const ibv_wc& real, const roce::QpSpec& qp);
    /// Finishes a request with an error, and tells its cause.
    void fail(Receive& request, Status status, QpNumber qp);
    void report(const Receive& request, QpHandle qp);

private:
    void describe(Receive& request, const ibv_wc& real, const roce::QpSpec& qp);
    NetworkType network_of(const Receive& request);

    QueueContext& context_;
    Domain pd_;
    std::uint32_t most_sges_;
    std::uint64_t last_id_ = 0;
    std::map<std::uint64_t, Receive> requests_;
};

} // namespace rnicsim::verbs
