#pragma once

#include <rnicsim/roce/packet.hpp>
#include <rnicsim/roce/violation.hpp>

#include <vector>

namespace rnicsim::roce {

/// As ==, which on arrays of bytes is a call into the C library.
template <std::size_t size>
bool same(const std::array<std::uint8_t, size>& one, const std::array<std::uint8_t, size>& other) {
    return std::memcmp(one.data(), other.data(), size) == 0;
}

/// The addresses of a port.
class GidTable {
public:
    std::uint32_t size() const { return size_; }
    void resize(std::uint32_t size);
    Error set(std::uint32_t index, const std::optional<GidEntry>& entry);
    /// Until the entry is set again. Zeros stand for the port's address.
    void set_mac(std::uint32_t index, const MacAddress& mac);

    bool contains(const Gid& gid) const;
    /// Whether a packet's destination, RoCE version and VLAN are those of an entry, and its MAC address is the entry's
    /// or the port's.
    bool accepts(const Route& route, const MacAddress& port_mac) const;
    /// Fills in all of `route` but the UDP port. Its source MAC address is zeros if it is to be the port's.
    [[gnu::noinline]] Verdict make_route(const AddressVector& address, Route& route) const;

private:
    struct Entry : GidEntry {
        MacAddress mac{};
    };

    std::uint32_t size_ = Capabilities{}.gid_table_size;
    std::vector<std::optional<Entry>> entries_; ///< as far as the highest index ever bound
};

/// The UDP source port of a flow: from its label if it has one, else from its two QP numbers, the same both ways.
std::uint16_t flow_port(std::uint32_t flow_label, QpNumber source, QpNumber destination);

/// Two P_Keys match if they name one partition and at least one is a full member of it.
constexpr bool pkeys_match(std::uint16_t one, std::uint16_t other) {
    return (one & 0x7fff) != 0 && (one & 0x7fff) == (other & 0x7fff) && ((one | other) & 0x8000) != 0;
}

} // namespace rnicsim::roce
