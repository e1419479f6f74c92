/// The coverage points of work requests.
#pragma once

#include <rnicsim/kit/coverage.hpp>
#include <rnicsim/stimulus/verbs_program.hpp>

namespace rnicsim::kit {

void add_traffic_points(Coverage& coverage);
void ignore_unreachable_bins(Coverage& coverage, const Capabilities& adapter);
/// Counts only the requests that the adapter carried out or refused, not those that it flushed.
void sample_flow(Coverage& coverage, const rig::Flow& flow, std::uint32_t mtu, const rig::Observed& observed);

} // namespace rnicsim::kit
