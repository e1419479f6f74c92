#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/bridges/event_loop.hpp>

#include <set>

namespace rnicsim::verbs {

/// Addresses that simulated hosts have, added to one of this machine's network interfaces, where they become GIDs.
/// Each has a short lifetime and is renewed, so that it goes even if the simulator is killed.
class AddressLoans {
public:
    /// Throws InputError if there is no such interface, or no right to change it.
    AddressLoans(bridges::EventLoop& event_loop, std::string netdev);
    AddressLoans(const AddressLoans&) = delete;
    AddressLoans& operator=(const AddressLoans&) = delete;
    ~AddressLoans();

    unsigned interface_index() const { return index_; }
    /// Returns why not, or nothing.
    std::string lend(const Gid& address);
    /// False if it is not on loan.
    bool take_back(const Gid& address);

private:
    bool is_on_link(const Gid& address) const;
    bool is_a_neighbours(const Gid& address) const;
    void renew();

    bridges::EventLoop& event_loop_;
    std::string netdev_;
    unsigned index_;
    FileDescriptor renewals_;
    std::set<Gid> lent_;
};

} // namespace rnicsim::verbs
