#pragma once

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

/// Adds the probes of a module, and of all modules inside it, to a trace file of SystemC's own. Close the file before
/// the module goes.
void sc_trace(sc_core::sc_trace_file* file, const Module& module, const std::string& name);

/// The same for that module's own probes alone.
void trace_probes(sc_core::sc_trace_file* file, const Module& module, const std::string& name);

} // namespace rnicsim
