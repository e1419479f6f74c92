#include <rnicsim/pcie/link_parameters.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace rnicsim::pcie {

void LinkParameters::declare(ParameterList& list) {
    list.add("generation", generation, {1, 5}, "PCI Express generation");
    list.add("lanes", lanes, {1, 16}, "Link width");
    list.add_binary_size("max_payload", max_payload, {128, 4096}, "Most data in one TLP");
    list.add_binary_size("max_read_request", max_read_request, {128, 4096}, "Most data asked for by one read request");
    list.add_binary_size("completion_boundary", completion_boundary, {64, 128}, "Read completion boundary");
    list.add("split_completions", split_completions, "The root complex cuts completions at every boundary");
    list.add("ecrc", ecrc, "Each TLP carries an end-to-end CRC");
    list.add("latency", latency, {0ns, 100us}, "One way through both ends' physical and link layers");
    list.add("tags", tags, {1, 1024}, "Read requests that the adapter may have outstanding");
    list.add("posted_header_credits", posted_header_credits, {1, 4096}, "Write TLPs that the root complex buffers");
    list.add_size("posted_data_credits", posted_data_credits, {128, MiB}, "Write data that the root complex buffers");
}

BitRate LinkParameters::tlp_rate() const {
    constexpr std::array<double, 5> gigatransfers{2.5, 5, 8, 16, 32};
    const double coding = generation <= 2 ? 8.0 / 10 : 128.0 / 130;

    // The specification's limit on acknowledgement latency, in symbol times. One ACK and one credit update of 8 bytes
    // each are charged per interval, and a SKIP set of 4 symbols in 1538, as in Neugebauer et al., SIGCOMM 2018.
    const bool small = max_payload <= 256;
    const double ack_factor = lanes > 8 ? (small ? 3.0 : 2.0) : !small ? 1.0 : lanes == 8 ? 2.5 : 1.4;
    const double internal_delay = generation == 1 ? 19 : generation == 2 ? 70 : 115;
    const double interval = std::floor(static_cast<double>(max_payload + 28) * ack_factor / lanes + internal_delay);

    return gigabits_per_second(gigatransfers.at(generation - 1) * lanes * coding * (1 - 16 / interval - 4.0 / 1538));
}

std::uint64_t LinkParameters::completion_packets(std::uint64_t address, std::uint64_t size) const {
    const std::uint64_t largest = std::min(max_payload, max_read_request);
    if (!split_completions && address % 4 + size <= largest) return 1;
    // Every completion of a request but the last ends on a boundary.
    return pieces(address & (completion_boundary - 1), size, split_completions ? completion_boundary : largest);
}

} // namespace rnicsim::pcie
