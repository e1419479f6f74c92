#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// Transport domains, which say what counts as a frame's own sender, and the send interfaces (TISs) in them.
class TransportDomains final : public CommandSet {
public:
    struct Domain {
        std::uint32_t users = 0;
    };
    struct SendInterface {
        std::uint32_t domain = 0;
        std::uint8_t priority = 0;
        std::uint32_t users = 0;
    };

    void declare(CommandTable& table) override;
    void clear() override;
    void count(Census& census) const override;

    /// Both refuse one that does not exist.
    Domain& domain(std::uint32_t number) { return domains_.at(number); }
    SendInterface& send_interface(std::uint32_t number) { return interfaces_.at(number); }

    /// Hears of a TIS whose priority has changed.
    std::function<void(std::uint32_t)> priority_changed;

private:
    static constexpr std::uint32_t log_limit = 16;

    void create_interface(Message& message);
    void modify_interface(Message& message);

    Objects<Domain> domains_{"transport domain", log_limit};
    Objects<SendInterface> interfaces_{"TIS", log_limit};
};

} // namespace rnicsim::interfaces::hca::ethernet
