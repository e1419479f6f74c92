#pragma once

#include <rnicsim/adapter/receive_pipeline.hpp>
#include <rnicsim/adapter/transmit_pipeline.hpp>

namespace rnicsim::adapter {

/// The model's own Backend: the RoCE transport, between the pipelines that give it its time.
class RoceEngine : public Backend {
public:
    using Parameters = RoceParameters;

    RoceEngine(const sc_core::sc_module_name& name, const Parameters& parameters, const net::Mac::Parameters& port);

    Sockets sockets() override { return {&dma_.socket, &transmitter_.to_mac, &receiver_.from_mac}; }
    void set_link_up(bool up) override;
    roce::Control& control() override { return transport_; }
    void set_mac(const MacAddress& mac) override { transport_.set_mac(mac); }
    void prepare_for_control() override;
    void post_send(QpHandle qp, const SendRequest& request, roce::Origin origin,
                   std::span<const BusAddress> pages) override;
    void post_receive(QpHandle qp, const ReceiveRequest& request, roce::Origin origin) override;
    void post_shared_receive(SrqHandle srq, const ReceiveRequest& request, roce::Origin origin) override;
    std::vector<Statistic> statistics() const override;
    std::vector<Limit> limits() const override;
    Writes writes() const override {
        return {dma_.unfinished_write_bytes(), dma_.finished_write_bytes(), dma_.last_write_end()};
    }

private:
    void start_of_simulation() override;

    const Parameters parameters_;
    DmaPort dma_{"dma"};
    HostPacer pacer_{*this, parameters_};
    EffectQueue effects_{*this, dma_, parameters_.translation_span, receiver_};
    roce::Transport transport_;
    TransmitPipeline transmitter_;
    ReceivePipeline receiver_;
};

} // namespace rnicsim::adapter
