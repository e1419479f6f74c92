#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/adapter/ring_writer.hpp>
#include <rnicsim/interfaces/mlx5/control/ports.hpp>
#include <rnicsim/interfaces/mlx5/control/routes.hpp>
#include <rnicsim/pcie/blocks.hpp>
#include <rnicsim/pcie/register_socket.hpp>
#include <rnicsim/tlm/pace.hpp>

namespace rnicsim::interfaces::hca {

/// Writes events into the EQs that take them. An armed EQ with entries raises its vector once, and must be armed again.
class EventQueues : public Module,
                    public EventQueuesIf,
                    public adapter::AsyncEventIf,
                    public adapter::NotificationIf,
                    public adapter::InterruptIf {
public:
    static constexpr std::uint32_t most_eqs = 128;

    pcie::RegisterSocket doorbells;
    adapter::DmaPort dma{"dma"};
    /// What goes out here comes back through interrupt(), unless a fault holds it.
    sc_core::sc_port<adapter::InterruptIf> interrupt_requests{"interrupt_requests"};
    sc_core::sc_port<pcie::MsixIf> msix{"msix"};
    sc_core::sc_port<HealthIf> health{"health"};

    EventQueues(const sc_core::sc_module_name& name, Routes& routes, const Pace& events, const Pace& notifications);
    ~EventQueues() override;

    std::uint32_t create(EqSpec spec) override;
    void destroy(std::uint32_t eq) override;
    const EqSpec* find(std::uint32_t eq) const override;
    std::vector<std::uint32_t> numbers() const override;
    bool takes_commands() const override { return taker_of(mlx5::EventCode::command) != nullptr; }
    void command_done(std::uint32_t slot, std::string_view name) override;
    void drain() override;

    void raise(const AsyncEvent& event) override;
    void notify(CqHandle cq) override;
    void interrupt(InterruptCause cause) override;

    /// Both as in adapter::ControlPlane.
    std::vector<adapter::Omission> omissions(const adapter::Peek& peek) const;
    bool is_programs(CqHandle cq) const;

private:
    class Queue;
    /// Gives entries their times.
    struct Lane : Module {
        Lane(const sc_core::sc_module_name& name, const Pace& pace) : Module(name), pipeline(*this, pace) {}
        Pipeline pipeline;
    };
    /// The EQ's entries before `end` are due.
    struct Release {
        std::uint32_t eq = 0;
        std::uint64_t serial = 0;
        std::uint64_t end = 0;
    };

    Queue* queue(std::uint32_t eq) const;
    Queue* taker_of(mlx5::EventCode code) const;
    void post(Queue* to, const mlx5::EventEntry& entry);
    void ring(Payload& payload);

    Routes& routes_;
    std::map<std::uint32_t, std::unique_ptr<Queue>> queues_;
    std::uint64_t serials_ = 0;
    const Queue* asking_ = nullptr; ///< whose interrupt request is on its way

    Lane events_;
    Lane notifications_;
    TimedQueue<Payload*> arrivals_{StageOrder{1}, [this](Payload* payload) { ring(*payload); }};
    TimedQueue<Release> releases_;

    Counter entries_{*this, "entries"};
    Probe entry_{*this, "entry", 1};
    Probe eq_{*this, "eq", 8};
    Probe code_{*this, "event", 8};
};

} // namespace rnicsim::interfaces::hca
