#pragma once

#include <rnicsim/abi/names.hpp>
#include <rnicsim/adapter/event_ring_engine.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

/// Writes completions into their CQs, and tells the notification ring of those that are armed. Arming also notifies
/// for entries that software has neither consumed nor been told of, so none is missed while the doorbell travels.
class CqEngine : public Module {
public:
    DmaPort dma{"dma"};
    EventRingEngine notifications;
    /// The CQ has overrun or its consumer index is nonsense. Called from a stage of its own.
    std::function<void(CqHandle)> on_failure;

    struct Parameters {
        std::uint32_t moderation_count = 1;
        Duration moderation_time = 0ns;
        void declare(ParameterList& list);
    };

    CqEngine(const sc_core::sc_module_name& name, const Parameters& parameters, const HostInterface& interface);
    ~CqEngine() override;

    void open(CqHandle cq, ContextHandle context, std::unique_ptr<CompletionCodec> codec);
    void resize(CqHandle cq, std::unique_ptr<CompletionCodec> codec);
    void close(CqHandle cq);
    /// Empty if there is no such CQ.
    std::optional<ContextHandle> owner_of(CqHandle cq) const;

    /// As CompletionCodec::payload_room().
    std::size_t payload_room(CqHandle cq, const QpInfo& qp, bool receive) const;
    void complete(CqHandle cq, const CompletionRecord& record);
    /// The CQ exists.
    void ring(const Doorbell& doorbell);

private:
    class Queue;
    struct Reference {
        CqHandle cq{};
        std::uint64_t serial = 0; ///< tells a CQ or an arming from a later one with the same handle
    };

    Queue* find(CqHandle cq) const { return raw(cq) < queues_.size() ? queues_[raw(cq)].get() : nullptr; }

    Parameters parameters_;
    std::vector<std::unique_ptr<Queue>> queues_;
    std::uint64_t serials_ = 0;
    TimedQueue<Reference> moderated_;
    TimedQueue<Reference> failures_;

    Counter completions_{*this, "completions"};
    Counter error_completions_{*this, "error_completions"};
    Counter overruns_{*this, "failed_cqs"};
    Probe completion_{*this, "completion", 1};
    Probe cq_{*this, "cq", 24};
    Probe opcode_{*this, "opcode", 4, opcode_names};
    Probe status_{*this, "status", 5, status_names};
    Probe producer_{*this, "producer_index", 32};
    Probe armed_{*this, "armed", 1};
};

} // namespace rnicsim::adapter
