#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <infiniband/verbs.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace rnicsim::verbs {

template <auto destroy>
struct Destroyer {
    template <typename T>
    void operator()(T* object) const {
        destroy(object);
    }
};
template <typename T, auto destroy>
using Owned = std::unique_ptr<T, Destroyer<destroy>>;
using Context = Owned<ibv_context, ibv_close_device>;

/// The port of a real device that the verbs backends of one simulation share.
class RealPort {
public:
    /// An empty name takes the first device. Throws InputError, which lists the ports that exist.
    RealPort(std::string device, std::uint8_t number);

    const std::string& device() const { return device_; }
    std::uint8_t number() const { return number_; }
    /// A context of its own for each backend, so that each gets only its own events.
    Context open() const;

    /// Cuts `wanted` down to what the device can do, and warns once of each cut.
    Capabilities limit(Capabilities wanted);
    PortAttributes query() const;
    std::uint16_t pkey(std::uint16_t index) const;

    /// The index of the port's GID that stands for a driver's: the same, or else one of its kind.
    std::optional<std::uint32_t> bind(const GidEntry& entry);
    /// Where a destination really is: a GID that a simulated host has bound is the port's own.
    Gid locate(const Gid& destination) const;
    /// The port's first IPv4 address, in host byte order, or 0.
    std::uint32_t ipv4_address() const;

    void warn_once(const std::string& text);

private:
    std::vector<ibv_gid_entry> gids() const;
    std::uint32_t longest_inline_data(std::uint32_t wanted) const;

    std::string device_;
    std::uint8_t number_;
    Context context_;
    std::map<Gid, Gid> real_gids_; ///< by the simulated hosts' GIDs
    std::set<std::string> warnings_;
};

} // namespace rnicsim::verbs
