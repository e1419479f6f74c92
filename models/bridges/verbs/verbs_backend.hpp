#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/verbs/real_device.hpp>

namespace rnicsim::verbs {

/// Carries work requests out on a real device, through libibverbs. The driver gets that device's keys and QP numbers.
/// The device moves payloads itself, to and from second mappings of the host's pages.
class VerbsBackend final : public adapter::Backend, private RealDevice::Listener {
public:
    VerbsBackend(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, RealPort& port);
    ~VerbsBackend() override;

    /// Call it before the simulation starts. All of the memory must be shared mappings.
    void use_memory(host::Memory& memory) { device_.use_memory(memory); }

    Sockets sockets() override { return {}; }
    roce::Control& control() override { return device_; }
    void set_mac(const MacAddress& /*mac*/) override {}
    void prepare_for_control() override;

    void post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) override;
    void post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) override;

private:
    void gid_bound(std::uint32_t index, std::uint32_t real_index) override;
    void completed_locally(QpHandle qp) override;

    void after_reading(int descriptor, bool succeeded);
    void deliver();
    void drain(ibv_cq* cq);
    void take_completion(const ibv_wc& real);
    void report(const WorkRequest& request);
    void report_finished(WorkRequests& requests);

    bridges::EventLoop& event_loop_;
    RealPort& port_;
    RealDevice device_;

    std::uint64_t last_wr_id_ = 0;
    std::set<QpHandle> completed_locally_;
    std::vector<AsyncEvent> events_;
    Timer deliverer_{[this] { deliver(); }};

    Counter posted_{*this, "requests"};
    Counter completed_{*this, "completions"};
};

} // namespace rnicsim::verbs
