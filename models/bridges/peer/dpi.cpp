/// The functions of rnicsim_pkg.sv whose arguments are packed. DPI passes those as arrays of 32-bit words, with no more
/// alignment than that, and has no other way to say how long they are.
#include "c_boundary.hpp"

namespace {

constexpr std::uint32_t dpi_bytes = 64;

bool fits_dpi(const char* function, std::uint32_t count) {
    if (count > dpi_bytes)
        rnicsim::c_boundary::set_error(function, "from SystemVerilog, a call moves at most 64 bytes");
    return count <= dpi_bytes;
}

/// Runs `fill` on a struct of zeros, and returns its result.
template <typename Struct, typename Fill>
int packed_into(std::uint8_t* words, const Fill& fill) {
    Struct filled{};
    const int result = fill(&filled);
    rnicsim::store(words, filled);
    return result;
}

} // namespace

extern "C" {

int rnicsim_dpi_give(rnicsim_peer* peer, const std::uint8_t* bytes, std::uint32_t count, int is_last) {
    return fits_dpi("rnicsim_peer_give", count) ? rnicsim_peer_give(peer, bytes, count, is_last) : -1;
}

int rnicsim_dpi_take(rnicsim_peer* peer, std::uint8_t* bytes, std::uint32_t room, int* is_last) {
    std::fill_n(bytes, dpi_bytes, 0);
    return fits_dpi("rnicsim_peer_take", room) ? rnicsim_peer_take(peer, bytes, room, is_last) : -1;
}

int rnicsim_dpi_write(rnicsim_peer* peer, std::uint64_t address, const std::uint8_t* bytes, std::uint32_t count) {
    return fits_dpi("rnicsim_memory_write", count) ? rnicsim_memory_write(peer, address, bytes, count) : -1;
}

int rnicsim_dpi_read(rnicsim_peer* peer, std::uint64_t address, std::uint8_t* bytes, std::uint32_t count) {
    std::fill_n(bytes, dpi_bytes, 0);
    return fits_dpi("rnicsim_memory_read", count) ? rnicsim_memory_read(peer, address, bytes, count) : -1;
}

const char* rnicsim_dpi_finding(rnicsim_peer* peer) {
    rnicsim_finding finding;
    return rnicsim_peer_finding(peer, &finding) == 1 ? finding.rule : "";
}

int rnicsim_dpi_post_send(rnicsim_peer* peer, std::uint32_t qp, const std::uint8_t* words) {
    const auto request = rnicsim::load<rnicsim_request>(words);
    return rnicsim_post_send(peer, qp, &request);
}

int rnicsim_dpi_post_receive(rnicsim_peer* peer, std::uint32_t qp, const std::uint8_t* words) {
    const auto request = rnicsim::load<rnicsim_request>(words);
    return rnicsim_post_receive(peer, qp, &request);
}

int rnicsim_dpi_poll(rnicsim_peer* peer, std::uint32_t qp, std::uint8_t* words) {
    return packed_into<rnicsim_completion>(words, [&](auto* completion) { return rnicsim_poll(peer, qp, completion); });
}

int rnicsim_dpi_next(rnicsim_suite* suite, std::uint8_t* words) {
    return packed_into<rnicsim_call>(words, [&](auto* call) { return rnicsim_suite_next(suite, call); });
}

int rnicsim_dpi_answer(rnicsim_suite* suite, const std::uint8_t* words) {
    const auto call = rnicsim::load<rnicsim_call>(words);
    return rnicsim_suite_answer(suite, &call);
}

} // extern "C"
