#include <rnicsim/system/node.hpp>

namespace rnicsim {

Node::Node(const sc_core::sc_module_name& name, const Parameters& parameters, const HostAddress& address)
    : Module(name), host("system", parameters.host), pcie("pcie", parameters.pcie),
      adapter("adapter", parameters.design(address.mac)), address_(address) {
    order_stages({&host, &pcie, &adapter});
    host.root_complex.config.bind(pcie.config.in);
    host.root_complex.mmio.bind(pcie.mmio.in);
    pcie.config.out.bind(adapter.config);
    pcie.mmio.out.bind(adapter.mmio);
    adapter.dma.bind(pcie.dma.in);
    pcie.dma.out.bind(host.root_complex.dma);
    host.cpu.intx.bind(adapter.intx);
    if (parameters.adapter.check_ownership) machine_.on_free = [this](const auto& range) { check_free(range); };
}

void Node::check_free(const driver::DmaRange& range) {
    // After the run, software is taken down in no particular order.
    if (sc_core::sc_get_status() != sc_core::SC_RUNNING) return;
    const auto owner = adapter.firmware().ledger().owner_of(range.address, range.bytes.size());
    if (!owner) return;
    host.memory.report_freed_page(fmt::format("{} bytes at {:#x}", range.bytes.size(), raw(range.address)),
                                  fmt::format("they were freed while {} still has pages among them", *owner),
                                  "the adapter will go on using them, whoever gets them next");
}

} // namespace rnicsim
