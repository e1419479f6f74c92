#pragma once

#include <rnicsim/adapter/roce_engine.hpp>
#include <rnicsim/verbs/split_control.hpp>
#include <rnicsim/verbs/verbs_backend.hpp>

namespace rnicsim::verbs {

/// The verbs backend of an adapter that is its host's network card too. Its Ethernet frames stay with the model's own
/// engine, and cross the simulated fabric.
class NetdevBackend final : public VerbsBackend {
public:
    NetdevBackend(const sc_core::sc_module_name& name, SharedPort& port, const adapter::RoceParameters& parameters,
                  const net::Mac::Parameters& mac);

    Sockets sockets() override { return ethernet_.sockets(); }
    roce::Control& control() override { return control_; }
    void set_mac(const MacAddress& mac) override { ethernet_.set_mac(mac); }
    void set_link_up(bool up) override { ethernet_.set_link_up(up); }
    void prepare_for_control() override;

    void post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) override;

private:
    /// A frame may tell a peer that a receive is ready, so it waits for a sweep as any send does.
    struct HeldFrame {
        ReceiveSweep::Ticket sweep = 0;
        QpHandle qp{};
        SendRequest request;
        roce::Origin origin;
        std::vector<Sge> sges;
        std::vector<std::uint8_t> inline_data;
    };

    void sweep_finished() override;
    void release_frame();

    adapter::RoceEngine ethernet_;
    SplitControl control_{VerbsBackend::control(), ethernet_.control()};
    std::deque<HeldFrame> held_;
};

} // namespace rnicsim::verbs
