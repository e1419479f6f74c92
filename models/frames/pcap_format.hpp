/// The pcap format, for Ethernet frames with nanosecond stamps. Simulated time 0 is the epoch.
#pragma once

#include <rnicsim/frames/kinds.hpp>
#include <rnicsim/support/time.hpp>

namespace rnicsim::net {

void append_pcap_header(std::string& file);
void append_pcap_record(std::string& file, ConstBytes frame, Time at);

} // namespace rnicsim::net
