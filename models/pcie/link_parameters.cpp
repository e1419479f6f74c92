#include <rnicsim/pcie/link_parameters.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace rnicsim::pcie {
namespace {

constexpr std::array<double, 6> gigatransfers{2.5, 5, 8, 16, 32, 64};
constexpr std::uint64_t flit_bytes = 256;
constexpr double flit_tlp_bytes = 236; ///< the rest: 6 for acknowledgements and credits, 8 of CRC and 6 of FEC
constexpr double skip_share = 4.0 / 1538;

} // namespace

void LinkParameters::declare(ParameterList& list) {
    list.add("generation", generation, {1, 6}, "PCI Express generation");
    list.add("lanes", lanes, {1, 16}, "Link width");
    list.add_binary_size("max_payload", max_payload, {128, 4096}, "Most data in one TLP");
    list.add_binary_size("max_read_request", max_read_request, {128, 4096}, "Most data asked for by one read request");
    list.add_binary_size("completion_boundary", completion_boundary, {64, 128}, "Read completion boundary");
    list.add("split_completions", split_completions, "The root complex cuts completions at every boundary");
    list.add("ecrc", ecrc, "Each TLP carries an end-to-end CRC");
    list.add("latency", latency, {0ns, 100us}, "One way through both ends' physical and link layers");
    list.add("tags", tags, {1, 16384}, "Read requests that the adapter may have outstanding");
    list.add("posted_header_credits", posted_header_credits, {1, 65536}, "Write TLPs that the root complex buffers");
    list.add_size("posted_data_credits", posted_data_credits, {128, 16 * MiB},
                  "Write data that the root complex buffers");
    list.add("non_posted_header_credits", non_posted_header_credits, {1, 65536},
             "Read requests that the root complex holds until memory has served them; auto is enough for all tags");
    list.add("completion_header_credits", completion_header_credits, {1, 1 << 20},
             "Completions that the adapter has room for, one for each boundary of a read; auto is enough for all tags");
    list.add_size("completion_data_credits", completion_data_credits, {64, 64 * MiB},
                  "Read data that the adapter has room for; auto is enough for all tags");
    list.add("relaxed_ordering", relaxed_ordering,
             "Payload writes may pass earlier DMA, except for the last TLP of a message");
    list.add("ordered_write_time", ordered_write_time, {0ns, 100us},
             "How long a strictly ordered write TLP holds up the next in the root complex; 0 is no limit");
    list.add("fec_latency", fec_latency, {0ns, 100us}, "Correcting and checking a flit, from generation 6 on");
}

Duration LinkParameters::one_way() const {
    if (!has_flits()) return latency;
    // No byte of a flit can be used before all of it has come and been corrected.
    return latency + gigabits_per_second(gigatransfers.at(generation - 1) * lanes).time_for(flit_bytes) + fec_latency;
}

BitRate LinkParameters::tlp_rate() const {
    const double signalled = gigatransfers.at(generation - 1) * lanes;
    if (has_flits()) return gigabits_per_second(signalled * flit_tlp_bytes / flit_bytes * (1 - skip_share));
    const double coding = generation <= 2 ? 8.0 / 10 : 128.0 / 130;

    // The specification's limit on acknowledgement latency, in symbol times. One ACK and one credit update of 8 bytes
    // each are charged per interval, and a SKIP set of 4 symbols in 1538, as in Neugebauer et al., SIGCOMM 2018.
    const bool small = max_payload <= 256;
    const double ack_factor = lanes > 8 ? (small ? 3.0 : 2.0) : !small ? 1.0 : lanes == 8 ? 2.5 : 1.4;
    const double internal_delay = generation == 1 ? 19 : generation == 2 ? 70 : 115;
    const double interval = std::floor(static_cast<double>(max_payload + 28) * ack_factor / lanes + internal_delay);

    return gigabits_per_second(signalled * coding * (1 - 16 / interval - skip_share));
}

std::uint64_t LinkParameters::completion_packets(std::uint64_t address, std::uint64_t size) const {
    const std::uint64_t largest = std::min(max_payload, max_read_request);
    if (!split_completions && address % 4 + size <= largest) return 1;
    // Every completion of a request but the last ends on a boundary.
    return pieces(address & (completion_boundary - 1), size, split_completions ? completion_boundary : largest);
}

std::uint64_t LinkParameters::longest_read(std::uint64_t address) const {
    std::uint64_t longest = std::min(tags, non_posted_header_credits.value_or(tags)) * max_read_request - address % 4;
    if (completion_header_credits)
        longest = std::min(longest, *completion_header_credits * completion_boundary - address % completion_boundary);
    if (completion_data_credits) longest = std::min(longest, *completion_data_credits / 16 * 16 - address % 4);
    return longest;
}

} // namespace rnicsim::pcie
