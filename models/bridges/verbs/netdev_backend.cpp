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
    ethernet_.prepare_for_control();
    VerbsBackend::prepare_for_control();
}

void NetdevBackend::post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                              std::span<const BusAddress> pages) {
    if (!control_.carries_frames(handle)) return VerbsBackend::post_send(handle, request, origin, pages);
    fetch_receives();
    const std::vector<Sge> sges = control_.for_ethernet(request.sges);
    SendRequest translated = request;
    translated.sges = sges;
    ethernet_.post_send(handle, translated, origin, pages);
}

void NetdevBackend::post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    if (!control_.carries_frames(handle)) return VerbsBackend::post_receive(handle, request, origin);
    ethernet_.post_receive(handle, {request.id, control_.for_ethernet(request.sges)}, origin);
}

} // namespace rnicsim::verbs
