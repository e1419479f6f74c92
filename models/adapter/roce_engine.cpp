#include <rnicsim/adapter/roce_engine.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {
namespace {

roce::Transport::Settings transport_settings(const RoceEngine::Parameters& parameters, BitRate line_rate,
                                             const SimulationSettings& simulation) {
    roce::Transport::Settings settings = parameters.transport;
    settings.line_rate = line_rate;
    settings.icrc = simulation.payload && simulation.icrc;
    settings.trains = {simulation.train_bytes,
                       static_cast<std::uint32_t>(to_seconds(parameters.packet_time) * line_rate.bits_per_second / 8)};
    settings.port_mtu = static_cast<std::uint16_t>(parameters.mtu);
    return settings;
}

} // namespace

RoceEngine::RoceEngine(const sc_core::sc_module_name& name, const Parameters& parameters,
                       const net::Mac::Parameters& port)
    : Backend(name), parameters_(in_range(parameters)),
      transport_(transport_settings(parameters, in_range(port).rate, settings()), effects_),
      transmitter_(*this, parameters_, port, transport_, dma_, pacer_, receiver_),
      receiver_(*this, parameters_, port.rate, transport_, dma_, pacer_, effects_, transmitter_) {}

std::vector<Limit> RoceEngine::limits() const {
    std::vector<Limit> all{{"write_window", &receiver_.write_window_exhausted()},
                           {"prefetch_time", &transmitter_.prefetch_exhausted()}};
    for (std::size_t cause = 0; cause < roce::stall_names.size(); ++cause)
        all.push_back({roce::stall_names[cause], &transport_.stalls().of(static_cast<roce::Stall>(cause))});
    return all;
}

std::vector<Statistic> RoceEngine::statistics() const {
    std::vector<Statistic> result = Module::statistics();
    for (const roce::PortCounter& counter : transport_.counters()) {
        result.push_back({counter.name, {}, static_cast<double>(counter.value)});
    }
    return result;
}

void RoceEngine::start_of_simulation() {
    transmitter_.start();
    receiver_.start();
}

void RoceEngine::set_link_up(bool up) {
    transport_.set_link_up(up);
    transmitter_.wake();
}

void RoceEngine::prepare_for_control() {
    effects_.release();
    transmitter_.wake();
}

void RoceEngine::post_send(QpHandle qp, const SendRequest& request, roce::Origin origin,
                           std::span<const BusAddress> pages) {
    transport_.post_send(qp, request, origin, pages);
    transmitter_.wake();
}

void RoceEngine::post_receive(QpHandle qp, const ReceiveRequest& request, roce::Origin origin) {
    transport_.post_receive(qp, request, origin);
    transport_moved(transport_);
}

void RoceEngine::post_shared_receive(SrqHandle srq, const ReceiveRequest& request, roce::Origin origin) {
    transport_.post_shared_receive(srq, request, origin);
    transport_moved(transport_);
}

} // namespace rnicsim::adapter
