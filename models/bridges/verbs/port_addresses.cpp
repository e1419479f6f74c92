#include <rnicsim/verbs/port_addresses.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/packet.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/verbs/errors.hpp>

#include <thread>

#include <netinet/in.h>

namespace rnicsim::verbs {

PortAddresses::PortAddresses(RealPort& port, bridges::EventLoop& event_loop, const std::string& netdev)
    : port_(port), table_(port.gids()) {
    if (netdev.empty()) return;
    if (port.is_infiniband()) throw InputError("--netdev: the GIDs of an InfiniBand port are no interface's addresses");
    const unsigned index = loans_.emplace(event_loop, netdev).interface_index();
    if (std::ranges::find(table_, index, &ibv_gid_entry::ndev_ifindex) != table_.end()) return;
    throw InputError(
        fmt::format("--netdev: no GID of port {} of {} belongs to {}; rdma link shows the port's interface",
                    port.number(), port.device(), netdev));
}

bool PortAddresses::is_real(const Gid& gid) const { return std::ranges::find(table_, gid, gid_in) != table_.end(); }

void PortAddresses::bind(const Gid& gid) {
    Binding& binding = bound_[gid];
    if (binding.count++ != 0) return;
    refresh();
    if (is_real(gid)) return;
    if (port_.is_infiniband()) binding.no_loan = "an InfiniBand port takes no further ones";
    if (!loans_) return;
    if (const std::string cause = loans_->lend(gid); !cause.empty()) {
        binding.no_loan = "it was not added, because " + cause;
        return;
    }
    binding.no_loan = "it was added to the interface, and the port has not taken it up";
    await_table(gid, true);
}

// Linux changes the table in the background.
void PortAddresses::await_table(const Gid& gid, bool present) {
    for (int tries = 0; tries < 200; ++tries) {
        refresh();
        if (is_real(gid) == present) return;
        std::this_thread::sleep_for(10ms);
    }
}

void PortAddresses::unbind(const Gid& gid) {
    if (--bound_.at(gid).count != 0) return;
    bound_.erase(gid);
    if (loans_ && loans_->take_back(gid)) await_table(gid, false);
}

const ibv_gid_entry* PortAddresses::stand_in_for(const Gid& gid, GidType type) const {
    const std::uint32_t real_type = type == GidType::roce_v1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    const auto likeness = [&](const ibv_gid_entry& entry) {
        const Gid real = gid_in(entry);
        return std::tuple(real == gid, is_ipv4(real) == is_ipv4(gid), entry.gid_type == real_type, real[0] == gid[0]);
    };
    return table_.empty() ? nullptr : &*std::ranges::max_element(table_, {}, likeness);
}

std::optional<Gid> PortAddresses::own_gid(bool ipv4) const {
    const auto found =
        std::ranges::find(table_, ipv4, [](const ibv_gid_entry& entry) { return is_ipv4(gid_in(entry)); });
    return found != table_.end() ? std::optional(gid_in(*found)) : std::nullopt;
}

const ibv_gid_entry* PortAddresses::at(std::uint32_t index) const {
    const auto found = std::ranges::find(table_, index, &ibv_gid_entry::gid_index);
    return found != table_.end() ? &*found : nullptr;
}

FileDescriptor PortAddresses::join(const Gid& group) const {
    const ibv_gid_entry* own = stand_in_for(group);
    if (own == nullptr || own->ndev_ifindex == 0) return {};
    group_req request{.gr_interface = own->ndev_ifindex};
    const Bytes address = writable_bytes_of(request.gr_group);
    if (is_ipv4(group)) {
        store(address.data(), sockaddr_in{.sin_family = AF_INET, .sin_addr = load<in_addr>(&group[12])});
    } else {
        store(address.data(), sockaddr_in6{.sin6_family = AF_INET6, .sin6_addr = std::bit_cast<in6_addr>(group)});
    }
    FileDescriptor member(socket(request.gr_group.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!member && errno == EAFNOSUPPORT) return {}; // then no such datagram can come either
    if (setsockopt(member.get(), is_ipv4(group) ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, &request,
                   sizeof request) != 0)
        refuse_action("join the group " + roce::format_gid(group), errno);
    return member;
}

bool PortAddresses::check_reachable(const Gid& gid) {
    if (is_real(gid)) return true;
    if (const ibv_gid_entry* real = stand_in_for(gid)) {
        port_.warn_once(fmt::format("the port has no GID {} ({}), so rdma_cm reaches no real peer from there, and any "
                                    "other peer must be told {}",
                                    roce::format_gid(gid), bound_.at(gid).no_loan, roce::format_gid(gid_in(*real))));
    }
    return false;
}

} // namespace rnicsim::verbs
