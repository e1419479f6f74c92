#pragma once

#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::pcie {

/// What the two ends of a link have agreed on, and what follows from it for the size and rate of packets (TLPs).
struct LinkParameters {
    std::uint32_t generation = 4;
    std::uint32_t lanes = 16;
    std::uint64_t max_payload = 256;
    std::uint64_t max_read_request = 512;
    std::uint64_t completion_boundary = 64;
    bool split_completions = false;
    bool ecrc = false;
    Duration latency = 130ns;
    std::uint32_t tags = 256;
    std::uint32_t posted_header_credits = 256;
    std::uint64_t posted_data_credits = 32 * KiB;
    std::optional<std::uint32_t> non_posted_header_credits; ///< if empty, as many as the tags can use; so the next two
    std::optional<std::uint32_t> completion_header_credits;
    std::optional<std::uint64_t> completion_data_credits;
    bool relaxed_ordering = false;
    Duration ordered_write_time = 0ns;
    Duration fec_latency = 2ns;

    void declare(ParameterList& list);

    bool has_flits() const { return generation >= 6; }
    /// From a TLP's last byte being sent until the other end has it.
    Duration one_way() const;

    /// What line coding, acknowledgements, credit updates and clock compensation leave for TLPs, each way.
    BitRate tlp_rate() const;

    std::uint64_t write_packets(std::uint64_t address, std::uint64_t size) const {
        return pieces(address % 4, size, max_payload);
    }
    std::uint64_t read_requests(std::uint64_t address, std::uint64_t size) const {
        return pieces(address % 4, size, max_read_request);
    }
    std::uint64_t completion_packets(std::uint64_t address, std::uint64_t size) const;

    /// The most completions that the root complex may answer with, so those that the adapter must have room for.
    std::uint64_t most_completions(std::uint64_t address, std::uint64_t size) const {
        return pieces(address & (completion_boundary - 1), size, completion_boundary);
    }
    /// Whether anything but the tags bounds the reads in flight.
    bool has_read_credits() const {
        return non_posted_header_credits || completion_header_credits || completion_data_credits;
    }
    /// The longest read from `address` on for which there are enough tags and credits.
    std::uint64_t longest_read(std::uint64_t address) const;

    /// Bytes that a request occupies besides its data: framing, sequence number, header and CRCs. In a flit, only the
    /// header and the ECRC are the TLP's own.
    std::uint64_t request_overhead(std::uint64_t address) const {
        return completion_overhead() + (address >> 32 != 0 ? 4 : 0);
    }
    std::uint64_t completion_overhead() const { return (has_flits() ? 12 : 20) + (ecrc ? 4 : 0); }
    /// Data travels in whole, aligned 32-bit words.
    static std::uint64_t padded(std::uint64_t address, std::uint64_t size) { return (address % 4 + size + 3) & ~3ULL; }

private:
    /// `unit` is a power of two.
    static std::uint64_t pieces(std::uint64_t offset, std::uint64_t size, std::uint64_t unit) {
        return size == 0 ? 1 : (offset + size + unit - 1) >> std::countr_zero(unit);
    }
};

} // namespace rnicsim::pcie
