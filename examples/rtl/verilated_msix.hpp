#pragma once

#include <rnicsim/pcie/msix_rtl.hpp>

/// msix_controller.sv at 250 MHz.
std::unique_ptr<rnicsim::pcie::MsixRtl> make_verilated_msix();
