#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/bridges/fence.hpp>
#include <rnicsim/verbs/real_device.hpp>

namespace rnicsim::verbs {

/// Carries work requests out on a real device, through libibverbs. The driver gets that device's keys and QP numbers.
/// The device moves payloads itself, to and from the host's pages.
class VerbsBackend : public adapter::Backend, private QueueListener {
public:
    /// How long a receive may go unnoticed, be it a completion that is not solicited or a request without a doorbell.
    static constexpr Duration longest_look_interval = 1ms;

    VerbsBackend(const sc_core::sc_module_name& name, SharedPort& port, std::uint16_t mtu);
    ~VerbsBackend() override;

    /// Call it before the simulation starts. As MemoryRegions::use_memory().
    void use_memory(host::Memory& memory);
    /// Waits until the real device has the receives that were posted. A peer that hears of one sooner would send into
    /// nothing, and UC and UD lose such a message.
    bridges::Fence fence(Duration doorbell_latency);

    Sockets sockets() override { return {}; }
    roce::Control& control() override { return device_; }
    void set_mac(const MacAddress& /*mac*/) override {}
    void prepare_for_control() override;

    void post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) override;
    void post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) override;

protected:
    ReceiveSweep& sweep() { return sweep_; }
    virtual void sweep_finished();

private:
    void complete(const Completion& completion, std::uint32_t slot, bool signalled) override;
    void raise(const AsyncEvent& event) override;
    void diagnose(const Diagnosis& diagnosis) override { results->diagnose(diagnosis); }
    void attend_to(QpHandle qp, Time at) override;
    void solicit(CqHandle cq) override { results->solicit(cq); }
    void poll_receives() override { device_.poll_receives(); }
    void note(const std::string& text) override { log("{}", text); }
    void count(DatagramFate fate) override;

    void after_reading(int descriptor, bool succeeded);
    void deliver();
    void advance_qps();
    void look();
    void look_soon();
    void plan_look();

    SharedPort& port_;
    ReceiveSweep sweep_{receives};
    RealDevice device_;
    host::Memory* memory_ = nullptr;

    std::set<QpHandle> to_advance_;
    std::set<QpHandle> awaiting_sweep_;
    std::vector<AsyncEvent> events_;
    Timer deliverer_{[this] { deliver(); }};
    Duration look_interval_ = longest_look_interval;
    Timer looker_{[this] { look(); }};

    Counter posted_{*this, "requests"};
    Counter completed_{*this, "completions"};
    Counter errors_{*this, "errors"};
    Counter bytes_sent_{*this, "bytes_sent", "B"};
    Counter bytes_received_{*this, "bytes_received", "B"};
    Counter events_raised_{*this, "events"};
    Counter datagrams_sent_{*this, "datagrams_sent"};
    Counter datagrams_received_{*this, "datagrams_received"};
    Counter datagrams_dropped_{*this, "datagrams_dropped"};
};

} // namespace rnicsim::verbs
