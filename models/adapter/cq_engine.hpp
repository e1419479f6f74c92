#pragma once

#include <rnicsim/abi/names.hpp>
#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::adapter {

/// The model's own CqBlock. Arming also notifies for entries that software has neither consumed nor been told of, so
/// none is missed while the doorbell travels.
class CqEngine : public CqBlock {
public:
    DmaPort dma{"dma"};

    struct Parameters {
        std::uint32_t moderation_count = 1;
        Duration moderation_time = 0ns;
        Pace pace{};
        void declare(ParameterList& list);
    };

    CqEngine(const sc_core::sc_module_name& name, const Parameters& parameters);
    ~CqEngine() override;

    Sockets sockets() override { return {dma.socket}; }
    void open(CqHandle cq, ContextHandle context, std::unique_ptr<CompletionCodec> codec) override;
    void resize(CqHandle cq, std::unique_ptr<CompletionCodec> codec) override;
    void close(CqHandle cq) override;
    void complete(CqHandle cq, const CompletionRecord& record) override;
    std::size_t payload_room(CqHandle cq, const QpInfo& qp, bool receive) const override;
    void solicit(CqHandle cq) override;
    void drain(CqHandle cq) override;
    void moderate(CqHandle cq, std::uint32_t count, Duration time) override;
    std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const override;
    void ring(const Doorbell& doorbell) override;
    Attention attention_to(CqHandle cq, const Peek& peek) const override;

private:
    class Queue;
    struct Reference {
        CqHandle cq{};
        std::uint64_t serial = 0; ///< tells a CQ or an arming from a later one with the same handle
    };

    /// The CQ's entries before `end` are due.
    struct Release {
        Reference queue;
        std::uint64_t end = 0;
        bool solicited = false;
    };

    Queue* find(CqHandle cq) const { return raw(cq) < queues_.size() ? queues_[raw(cq)].get() : nullptr; }

    Queue& at(CqHandle cq) const {
        Queue* queue = find(cq);
        if (queue == nullptr) [[unlikely]]
            refuse_closed_queue(*this, "CQ", raw(cq));
        return *queue;
    }

    Parameters parameters_;
    std::vector<std::unique_ptr<Queue>> queues_;
    std::uint64_t serials_ = 0;
    Pipeline pipeline_{*this, parameters_.pace};
    TimedQueue<Release> releases_;
    TimedQueue<Reference> moderated_;
    TimedQueue<Reference> failed_;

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
