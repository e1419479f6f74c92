#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/trace_point.hpp>

namespace rnicsim::adapter {

/// Takes the backend's results to their CQs and work queues, and fails the QPs behind a queue that has failed.
class CompletionRouter : public Module, public ResultIf, public FailureIf {
public:
    sc_core::sc_port<QpLookupIf> qps{"qps"};
    sc_core::sc_port<WorkQueuesIf> work_queues{"work_queues"};
    sc_core::sc_port<CompletionQueuesIf> completions{"completions"};
    sc_core::sc_port<AsyncEventIf> events{"events"};
    sc_core::sc_port<FirmwareIf> firmware{"firmware"};

    TracePoint<const Completion&> completed; ///< signalled or not; its CQ has just been given it

    explicit CompletionRouter(const sc_core::sc_module_name& name) : Module(name) {}

    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    bool complete_with_payload(const Completion& completion, std::uint32_t slot, ConstBytes payload) override;
    void solicit(CqHandle cq) override { completions->solicit(cq); }
    void raise(const AsyncEvent& event) override;
    /// The transport's diagnoses are those of the adapter as a whole.
    void diagnose(const Diagnosis& diagnosis) override;
    void work_queue_failed(QueueId id) override;
    void cq_failed(CqHandle cq) override;
    void device_failed() override;

private:
    void deliver(const CompletionRecord& record);
    void fail_qps(const std::vector<QpHandle>& handles);
};

} // namespace rnicsim::adapter
