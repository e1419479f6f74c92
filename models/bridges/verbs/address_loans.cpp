#include <rnicsim/verbs/address_loans.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/verbs/owned.hpp>

#include <net/if.h>
#include <netlink/route/addr.h>
#include <netlink/route/neighbour.h>
#include <sys/timerfd.h>

namespace rnicsim::verbs {
namespace {

constexpr unsigned lifetime_seconds = 60;
constexpr time_t renewal_seconds = 10;

using Socket = Owned<nl_sock, nl_socket_free>;
using Address = Owned<nl_addr, nl_addr_put>;
using Cache = Owned<nl_cache, nl_cache_free>;

Socket route_socket() {
    Socket socket(nl_socket_alloc());
    nl_connect(socket.get(), NETLINK_ROUTE); // a failure shows in the first request
    return socket;
}

Address address_from(const Gid& gid) {
    return Address(is_ipv4(gid) ? nl_addr_build(AF_INET, &gid[12], 4) : nl_addr_build(AF_INET6, gid.data(), 16));
}

Cache list_of(int (*fetch)(nl_sock*, nl_cache**)) {
    nl_cache* cache = nullptr;
    return Cache(fetch(route_socket().get(), &cache) == 0 ? cache : nullptr);
}

/// Adds or deletes a single address, which brings no route with it. Returns libnl's error.
int change(int (*request)(nl_sock*, rtnl_addr*, int), int flags, unsigned interface, const Gid& gid) {
    const Owned<rtnl_addr, rtnl_addr_put> entry(rtnl_addr_alloc());
    rtnl_addr_set_ifindex(entry.get(), static_cast<int>(interface));
    rtnl_addr_set_local(entry.get(), address_from(gid).get());
    rtnl_addr_set_flags(entry.get(), IFA_F_NOPREFIXROUTE);
    rtnl_addr_set_valid_lifetime(entry.get(), lifetime_seconds);
    // Deprecated from the start, so that this machine's own connections never choose it.
    rtnl_addr_set_preferred_lifetime(entry.get(), 0);
    return -request(route_socket().get(), entry.get(), flags);
}

} // namespace

AddressLoans::AddressLoans(bridges::EventLoop& event_loop, std::string netdev)
    : event_loop_(event_loop), netdev_(std::move(netdev)), index_(if_nametoindex(netdev_.c_str())),
      renewals_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer")) {
    if (index_ == 0) throw InputError("--netdev: this machine has no network interface " + in_quotes(netdev_));
    // Linux checks the right before it looks for the interface.
    constexpr unsigned no_interface = 0x7fffffff;
    if (change(rtnl_addr_add, NLM_F_EXCL, no_interface, ipv4_gid(0)) == NLE_PERM)
        throw InputError("--netdev: adding addresses to " + netdev_ + " needs root, or CAP_NET_ADMIN");
    const itimerspec period{.it_interval = {renewal_seconds, 0}, .it_value = {renewal_seconds, 0}};
    checked(timerfd_settime(renewals_.get(), 0, &period, nullptr), "start a timer");
    event_loop_.watch(renewals_.get(), [this] { renew(); });
}

AddressLoans::~AddressLoans() {
    event_loop_.unwatch(renewals_.get());
    for (const Gid& address : lent_) change(rtnl_addr_delete, 0, index_, address);
}

bool AddressLoans::is_on_link(const Gid& address) const {
    const Address wanted = address_from(address);
    const Cache all = list_of(rtnl_addr_alloc_cache);
    for (nl_object* item = all ? nl_cache_get_first(all.get()) : nullptr; item != nullptr;
         item = nl_cache_get_next(item)) {
        auto* own = reinterpret_cast<rtnl_addr*>(item);
        if (rtnl_addr_get_ifindex(own) == static_cast<int>(index_) && rtnl_addr_get_local(own) != nullptr &&
            nl_addr_cmp_prefix(rtnl_addr_get_local(own), wanted.get()) == 0)
            return true;
    }
    return false;
}

bool AddressLoans::is_a_neighbours(const Gid& address) const {
    const Cache all = list_of(rtnl_neigh_alloc_cache);
    const Owned<rtnl_neigh, rtnl_neigh_put> neighbour(
        all ? rtnl_neigh_get(all.get(), static_cast<int>(index_), address_from(address).get()) : nullptr);
    return neighbour && rtnl_neigh_get_lladdr(neighbour.get()) != nullptr;
}

// The address is a guest's choice, and whatever is sent to it no longer leaves this machine.
std::string AddressLoans::lend(const Gid& address) {
    if (!is_on_link(address)) return "it is in none of the subnets of " + netdev_;
    if (is_a_neighbours(address)) return "another machine on " + netdev_ + " has it";
    if (const int error = change(rtnl_addr_add, NLM_F_EXCL, index_, address); error != 0) return nl_geterror(error);
    lent_.insert(address);
    return {};
}

bool AddressLoans::take_back(const Gid& address) {
    return lent_.erase(address) != 0 && change(rtnl_addr_delete, 0, index_, address) == 0;
}

void AddressLoans::renew() {
    std::uint64_t expiries = 0;
    if (read(renewals_.get(), &expiries, sizeof expiries) < 0) return;
    for (const Gid& address : lent_) change(rtnl_addr_add, NLM_F_REPLACE, index_, address);
}

} // namespace rnicsim::verbs
