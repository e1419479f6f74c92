#include <rnicsim/verbs/netdev_backend.hpp>

namespace rnicsim::verbs {

NetdevBackend::NetdevBackend(const sc_core::sc_module_name& name, SharedPort& port,
                             const adapter::RoceParameters& parameters, const net::Mac::Parameters& mac)
    : VerbsBackend(name, port, parameters.mtu), ethernet_("ethernet", parameters, mac) {
    ethernet_.results.bind(results);
    ethernet_.receives.bind(receives);
    ethernet_.qps.bind(qps);
    ethernet_.contexts.bind(contexts);
    ethernet_.translations.bind(translations);
}

void NetdevBackend::prepare_for_control() {
    while (!held_.empty()) release_frame();
    ethernet_.prepare_for_control();
    VerbsBackend::prepare_for_control();
}

void NetdevBackend::post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                              std::span<const BusAddress> pages) {
    if (!control_.carries_frames(handle)) return VerbsBackend::post_send(handle, request, origin, pages);
    HeldFrame& frame = held_.emplace_back(HeldFrame{sweep().request(), handle, request, origin});
    frame.sges = control_.for_ethernet(request.sges);
    frame.inline_data.assign(request.inline_data.begin(), request.inline_data.end());
    if (request.update != nullptr) frame.origin.fault = Status::local_qp_operation_error; // no UMR is offered
}

void NetdevBackend::sweep_finished() {
    VerbsBackend::sweep_finished();
    while (!held_.empty() && sweep().has_finished(held_.front().sweep)) release_frame();
}

void NetdevBackend::release_frame() {
    HeldFrame& frame = held_.front();
    frame.request.sges = frame.sges;
    frame.request.inline_data = frame.inline_data;
    frame.request.update = nullptr;
    ethernet_.post_send(frame.qp, frame.request, frame.origin, {});
    held_.pop_front();
}

void NetdevBackend::post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    if (!control_.carries_frames(handle)) return VerbsBackend::post_receive(handle, request, origin);
    ethernet_.post_receive(handle, {request.id, control_.for_ethernet(request.sges)}, origin);
}

} // namespace rnicsim::verbs
