#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/verbs/owned.hpp>

#include <infiniband/verbs.h>

#include <set>
#include <string>
#include <vector>

namespace rnicsim::verbs {

using Context = Owned<ibv_context, ibv_close_device>;

/// A port of a real device: what it is, and what it can do.
class RealPort {
public:
    /// An empty name takes the first device. Throws InputError, which lists the ports that exist.
    RealPort(std::string device, std::uint8_t number);

    const std::string& device() const { return device_; }
    std::uint8_t number() const { return number_; }
    /// A context of its own for each backend, so that each gets only its own events.
    Context open() const;

    const ibv_device_attr& limits() const { return limits_; }
    std::uint32_t longest_inline_data() const { return longest_inline_data_; }
    bool is_infiniband() const { return is_infiniband_; }
    /// Before limit(): offers even what lets a faulty peer or guest crash this machine.
    void trust_peers() { trusts_peers_ = true; }
    /// Cuts `wanted` down to what the device can do, and warns once of each cut to a limit that was set.
    Capabilities limit(Capabilities wanted);

    /// All zeros once the device has gone.
    ibv_port_attr attributes() const;
    PortAttributes query() const;
    std::uint16_t pkey(std::uint16_t index) const;
    std::vector<ibv_gid_entry> gids() const;

    /// From now on all regions are other processes', into which no provider here can copy. Throws InputError.
    void serve_other_processes();
    /// As ibv_create_qp().
    ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr& wanted) const;

    void warn_once(const std::string& text);

private:
    std::uint32_t find_longest_inline_data() const;

    std::string device_;
    std::uint8_t number_;
    Context context_;
    ibv_device_attr limits_{};
    std::uint32_t longest_inline_data_ = 0;
    bool is_infiniband_ = false;
    bool serves_other_processes_ = false;
    bool trusts_peers_ = false;
    std::set<std::string> warnings_;
};

} // namespace rnicsim::verbs
