#pragma once

#include <rnicsim/host/cpu.hpp>
#include <rnicsim/host/iommu.hpp>
#include <rnicsim/host/memory.hpp>
#include <rnicsim/pcie/root_complex.hpp>

namespace rnicsim::host {

/// A computer with one empty PCI Express slot: the sockets of `root_complex` that face the link, and `cpu.intx`.
class Host : public Module {
public:
    Cpu cpu;
    pcie::RootComplex root_complex;
    Iommu iommu;
    Memory memory;

    struct Parameters {
        Cpu::Parameters cpu;
        pcie::RootComplex::Parameters root_complex;
        Iommu::Parameters iommu;
        Memory::Parameters memory;
        NoiseParameters noise;
        void declare(ParameterList& list);
    };

    Host(const sc_core::sc_module_name& name, const Parameters& parameters);
};

} // namespace rnicsim::host
