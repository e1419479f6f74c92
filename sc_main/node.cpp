#include <rnicsim/platform/node.hpp>

namespace rnicsim {

void Node::Parameters::declare(ParameterList& list) {
    host.declare(list);
    list.group("pcie", pcie);
    list.enter("adapter");
    interface.declare(list);
    adapter.declare(list);
    list.leave();
}

Node::Node(const sc_core::sc_module_name& name, const Parameters& parameters, const HostAddress& address)
    : Module(name), host("system", parameters.host), pcie("pcie", parameters.pcie),
      adapter("adapter", parameters.adapter, parameters.pcie, address.mac,
              interfaces::make_interface(parameters.interface), parameters.make_backend),
      address_(address) {
    host.root_complex.config.bind(pcie.config.in);
    host.root_complex.mmio.bind(pcie.mmio.in);
    pcie.config.out.bind(adapter.endpoint.config);
    pcie.mmio.out.bind(adapter.endpoint.mmio);
    adapter.endpoint.dma.bind(pcie.dma.in);
    pcie.dma.out.bind(host.root_complex.dma);
    host.cpu.intx.bind(adapter.endpoint.intx);
}

} // namespace rnicsim
