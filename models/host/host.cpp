#include <rnicsim/host/host.hpp>

namespace rnicsim::host {

void Host::Parameters::declare(ParameterList& list) {
    list.group("cpu", cpu);
    list.group("root_complex", root_complex);
    list.group("iommu", iommu);
    list.group("memory", memory);
    list.group("noise", noise);
}

Host::Host(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), cpu("cpu", parameters.cpu, parameters.noise.of_cpu()),
      root_complex("root_complex", parameters.root_complex), iommu("iommu", parameters.iommu),
      memory("memory", parameters.memory, parameters.noise.of_memory()) {
    order_stages({&cpu, &root_complex, &iommu, &memory});
    cpu.config.bind(root_complex.cpu_config);
    cpu.mmio.bind(root_complex.cpu_mmio);
    root_complex.interrupts.bind(cpu.messages);
    if (parameters.iommu.enabled) {
        root_complex.memory.bind(iommu.device);
        iommu.memory.bind(memory.port);
    } else {
        root_complex.memory.bind(memory.port);
    }
    memory.on_watched_write = [this](Time at) { cpu.wake_idle(at); };
}

} // namespace rnicsim::host
