#pragma once

#include <rnicsim/verbs/address_loans.hpp>
#include <rnicsim/verbs/real_port.hpp>

namespace rnicsim::verbs {

inline Gid gid_in(const ibv_gid_entry& entry) { return load<Gid>(entry.gid.raw); }

/// The GIDs that the simulated hosts have bound, and the real port's that stand for them.
class PortAddresses {
public:
    /// With a `netdev`, a bound GID that the port lacks is added to that interface. Throws InputError.
    PortAddresses(RealPort& port, bridges::EventLoop& event_loop, const std::string& netdev);

    /// Each call needs its own unbind().
    void bind(const Gid& gid);
    void unbind(const Gid& gid);
    bool is_bound(const Gid& gid) const { return bound_.contains(gid); }
    /// The port's table has changed.
    void refresh() { table_ = port_.gids(); }

    /// The port's equal GID, or else the one that is most like it. Null if it has none at all.
    const ibv_gid_entry* stand_in_for(const Gid& gid, GidType type = GidType::roce_v2) const;
    /// The port's first of that IP version.
    std::optional<Gid> own_gid(bool ipv4) const;
    const ibv_gid_entry* at(std::uint32_t index) const;
    /// Keeps the port's interface in an IP multicast group for as long as the socket is open. A guest's own IGMP or MLD
    /// never reaches the real network. Throws a device::Refusal.
    FileDescriptor join(const Gid& group) const;
    /// Warns once that real peers cannot reach a bound GID, if that is so.
    bool check_reachable(const Gid& gid);

private:
    bool is_real(const Gid& gid) const;
    void await_table(const Gid& gid, bool present);

    RealPort& port_;
    std::optional<AddressLoans> loans_;
    std::vector<ibv_gid_entry> table_;
    struct Binding {
        unsigned count = 0;
        std::string no_loan = "--netdev would add it"; ///< why the port does not have it
    };
    std::map<Gid, Binding> bound_;
};

} // namespace rnicsim::verbs
