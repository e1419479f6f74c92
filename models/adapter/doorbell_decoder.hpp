#pragma once

#include <rnicsim/adapter/host_interface.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::adapter {

inline constexpr auto doorbell_names = std::to_array<std::string_view>(
    {"none", "QP_SEND", "QP_RECV", "SRQ_RECV", "CQ_ARM", "CQ_ARM_SOLICITED", "CQ_POLL"});

/// The engines behind the doorbells.
class DoorbellTarget {
public:
    virtual ~DoorbellTarget() = default;
    /// The context that owns the queue which the doorbell names; empty if there is no such queue.
    virtual std::optional<ContextHandle> owner_of(const Doorbell& doorbell) const = 0;
    virtual void ring(const Doorbell& doorbell) = 0;
};

/// Decodes writes to the doorbell pages. A page reaches only the queues of the context that owns it; the kernel's
/// page, 0, reaches all.
class DoorbellDecoder : public Module {
public:
    TargetSocket pages; ///< addressed by offset into the doorbell BAR

    /// Hears of each sound doorbell as the CPU writes it, ahead of its arrival.
    std::function<void(const Doorbell&)> on_foreseen;

    struct Parameters {
        Duration latency = 30ns;
        void declare(ParameterList& list);
    };

    DoorbellDecoder(const sc_core::sc_module_name& name, const Parameters& parameters, HostInterface& interface,
                    DoorbellTarget& target);

    void assign_pages(ContextHandle context, std::uint32_t first_page, std::uint32_t count);
    void release_pages(ContextHandle context);

private:
    struct Write {
        std::uint64_t offset = 0;
        Buffer data;
    };

    void accept(Payload& payload, Time at);
    void foresee(std::uint64_t offset, ConstBytes data);
    void decode(const Write& write);
    void deliver(const Doorbell& doorbell, ContextHandle writer);

    Parameters parameters_;
    HostInterface& interface_;
    DoorbellTarget& target_;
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
