#pragma once

#include <rnicsim/adapter/context_cache.hpp>
#include <rnicsim/roce/control.hpp>

#include <memory>

namespace rnicsim::adapter {

/// The adapter's engines, as a backend sees them.
class BackendHost : public roce::ResultSink {
public:
    /// As WorkQueueEngine::find_receives(), for the queue from which this QP takes its receive requests.
    virtual bool find_receives(QpHandle qp, std::function<void()> done) = 0;
    virtual bool find_shared_receives(SrqHandle /*srq*/, const std::function<void()>& /*done*/) { return false; }
    /// As WorkQueueEngine::unfetched_receives() and recount_receives().
    virtual std::uint64_t unfetched_receives(SrqHandle /*srq*/) const { return 0; }
    virtual bool recount_receives(SrqHandle /*srq*/, const std::function<void()>& /*done*/) { return false; }
    /// Completes a signalled request with its data inside the entry; or does nothing, and says so.
    virtual bool complete_with_payload(const Completion& /*completion*/, std::uint32_t /*slot*/,
                                       ConstBytes /*payload*/) {
        return false;
    }
};

/// Whatever carries work requests out: the RoCE engine, or a bridge to a real device. It may call its host only from
/// a stage, or from within a call that the adapter makes.
class Backend : public Module, public roce::WorkSink {
public:
    DmaPort dma{"dma"};
    /// Hears of the data of each packet that a QP of the RoCE engine accepts.
    std::function<void(QpNumber qp, std::size_t bytes)> on_payload;

    virtual roce::Control& control() = 0;
    virtual void set_mac(const MacAddress& mac) = 0;
    /// The firmware is about to call control(): deliver any result that is being held back, and look for work after.
    virtual void prepare_for_control() = 0;

protected:
    using Module::Module;
};

/// Builds a backend as a child of the adapter.
using BackendFactory = std::function<std::unique_ptr<Backend>(BackendHost& host)>;

} // namespace rnicsim::adapter
