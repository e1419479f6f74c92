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

    void declare(ParameterList& list);

    /// What line coding, acknowledgements, credit updates and clock compensation leave for TLPs, each way.
    BitRate tlp_rate() const;

    std::uint64_t write_packets(std::uint64_t address, std::uint64_t size) const {
        return pieces(address % 4, size, max_payload);
    }
    std::uint64_t read_requests(std::uint64_t address, std::uint64_t size) const {
        return pieces(address % 4, size, max_read_request);
    }
    std::uint64_t completion_packets(std::uint64_t address, std::uint64_t size) const;

    /// Bytes that a request occupies besides its data: framing, sequence number, header and CRCs.
    std::uint64_t request_overhead(std::uint64_t address) const {
        return completion_overhead() + (address >> 32 != 0 ? 4 : 0);
    }
    std::uint64_t completion_overhead() const { return ecrc ? 24 : 20; }
    /// Data travels in whole, aligned 32-bit words.
    static std::uint64_t padded(std::uint64_t address, std::uint64_t size) { return (address % 4 + size + 3) & ~3ULL; }

private:
    /// `unit` is a power of two.
    static std::uint64_t pieces(std::uint64_t offset, std::uint64_t size, std::uint64_t unit) {
        return size == 0 ? 1 : (offset + size + unit - 1) >> std::countr_zero(unit);
    }
};

} // namespace rnicsim::pcie
