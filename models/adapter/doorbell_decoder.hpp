#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

inline constexpr auto doorbell_names = std::to_array<std::string_view>(
    {"none", "QP_SEND", "QP_RECV", "SRQ_RECV", "CQ_ARM", "CQ_ARM_SOLICITED", "CQ_POLL"});

/// The model's own DoorbellBlock.
class DoorbellDecoder : public DoorbellBlock {
public:
    TargetSocket pages;

    struct Parameters {
        Duration latency = 30ns;
        void declare(ParameterList& list);
    };

    DoorbellDecoder(const sc_core::sc_module_name& name, const Parameters& parameters, QueueFormats& formats);

    Sockets sockets() override { return {pages}; }
    void assign_pages(ContextHandle context, std::uint32_t first_page, std::uint32_t count) override;
    void release_pages(ContextHandle context) override;

private:
    struct Write {
        std::uint64_t offset = 0;
        Buffer data;
    };

    DoorbellIf& engine_for(const Doorbell& doorbell) {
        return *(doorbell.kind >= Doorbell::Kind::arm ? completions : work_queues).operator->();
    }
    void accept(Payload& payload, Time at);
    void foresee(std::uint64_t offset, ConstBytes data);
    void decode(const Write& write);
    void deliver(const Doorbell& doorbell, ContextHandle writer);

    Parameters parameters_;
    QueueFormats& formats_;
    std::vector<std::optional<ContextHandle>> page_owners_{kernel_context};
    std::vector<Doorbell> decoded_;
    TimedQueue<Write> writes_{[this](const Write& write) { decode(write); }};

    Counter doorbells_{*this, "doorbells"};
    Counter send_doorbells_{*this, "send_doorbells"};
    Counter ignored_{*this, "ignored"};
    Probe kind_{*this, "doorbell", 3, doorbell_names};
    Probe handle_{*this, "handle", 24};
};

} // namespace rnicsim::adapter
