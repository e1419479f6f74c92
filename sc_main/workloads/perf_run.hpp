#pragma once

#include <rnicsim/driver/perf/perf_test.hpp>
#include <rnicsim/support/table.hpp>
#include <rnicsim/system/system.hpp>

namespace rnicsim {

/// The options of a test named like "write_lat". Throws InputError.
driver::PerfOptions perf_test_named(const std::string& name);
std::string perf_test_name(const driver::PerfOptions& options);

/// Raises the two ports' MTU to the one that the options ask for, or takes the path MTU from the ports; and gives the
/// options time-outs that outlast the scenario's queues, and a duration that is long enough for its delays.
void fit_together(Scenario& scenario, driver::PerfOptions& options);

/// Starts the client on host 0 and the server on host 1. The test must outlive the simulation.
void start_perf(System& system, driver::PerfTest& test);

/// A row for each size.
Table perf_table(const driver::PerfTest& test);

} // namespace rnicsim
