#pragma once

#include <rnicsim/roce/violation.hpp>
#include <rnicsim/roce/work.hpp>
#include <rnicsim/support/fifo.hpp>

namespace rnicsim::roce {

/// The receive requests of one QP, or of all that share it.
struct ReceiveQueue {
    Fifo<ReceiveWork> requests;
    PdHandle pd{};
    std::uint32_t max_sges = 0;
    std::uint32_t limit = 0; ///< shared queues only; 0 is disarmed
    std::optional<PdHandle> xrc_domain{};

    /// A request that breaks a rule is queued too, and fails when a message takes it.
    Verdict post(const ReceiveRequest& request, Origin origin) {
        ReceiveWork& work = requests.push_recycled();
        work.id = request.id;
        work.origin = origin;
        work.room = work.sges.assign(request.sges);
        if (request.sges.size() <= max_sges || origin.fault != Status::success) return {};
        work.origin.fault = Status::local_qp_operation_error;
        return violation("sge-count", "{} SGEs exceed the queue's {}", request.sges.size(), max_sges);
    }

    /// Moves the oldest request into `work`.
    void take(ReceiveWork& work) {
        std::swap(work, requests.front());
        requests.drop_front();
    }
};

} // namespace rnicsim::roce
