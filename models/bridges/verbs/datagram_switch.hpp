#pragma once

#include <rnicsim/verbs/port_addresses.hpp>
#include <rnicsim/verbs/subnet_paths.hpp>

namespace rnicsim::verbs {

/// A management datagram, under the addresses that the simulated hosts know.
struct ManagementDatagram {
    Gid source{};
    Gid destination{};
    GidType type = GidType::roce_v2;
    std::uint32_t flow_label = 0;
    std::uint16_t pkey_index = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 0;
    std::uint8_t service_level = 0;
    std::array<std::uint8_t, mad_bytes> bytes{};
};

/// Joins the simulated hosts' QP 1 to each other and to the real port's. A datagram goes to whoever has its
/// destination GID.
class DatagramSwitch {
public:
    class Member {
    public:
        virtual ~Member() = default;
        /// False if the destination is none of its GIDs.
        virtual bool take(const ManagementDatagram& datagram, Time at) = 0;
    };

    DatagramSwitch(RealPort& port, PortAddresses& addresses, SubnetPaths& paths, bridges::EventLoop& event_loop)
        : port_(port), addresses_(addresses), paths_(paths), event_loop_(event_loop) {}
    DatagramSwitch(const DatagramSwitch&) = delete;
    DatagramSwitch& operator=(const DatagramSwitch&) = delete;
    ~DatagramSwitch();

    /// Takes the connection manager's class on the real port, or warns why not. Only the first call tries.
    void claim_port();
    void join(Member& member);
    void leave(Member& member) { std::erase(members_, &member); }

    /// False if it is dropped. `real_path` is called if it leaves the simulation, and may throw a device::Refusal.
    bool send(const ManagementDatagram& datagram, const std::function<ibv_ah_attr()>& real_path);

private:
    bool deliver(const ManagementDatagram& datagram, Time at);
    void receive();

    RealPort& port_;
    PortAddresses& addresses_;
    SubnetPaths& paths_;
    bridges::EventLoop& event_loop_;
    bool claimed_ = false;
    std::optional<MadAgent> agent_;
    std::vector<Member*> members_;
};

} // namespace rnicsim::verbs
