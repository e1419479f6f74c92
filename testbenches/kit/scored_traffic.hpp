#pragma once

#include <rnicsim/kit/coverage.hpp>
#include <rnicsim/kit/party.hpp>
#include <rnicsim/stimulus/verbs_program.hpp>

#include <set>

namespace rnicsim::kit {

/// The fixture's traffic and scoreboard, between any two reference drivers, those of a platform of your own too, or
/// between one and a design. Call it from one SystemC thread. Each call says whether its round was right; it throws
/// InputError for what it cannot send.
class ScoredTraffic {
public:
    using Report = std::function<void(const std::string& complaint)>;
    using Devices = std::array<Party, 2>;

    /// With `coverage`, it adds the traffic's points and samples them.
    ScoredTraffic(std::uint64_t seed, Report report, Coverage* coverage = nullptr);

    /// `constraints.hosts` only names the two in complaints.
    bool random_round(Devices devices, const Constraints& constraints = {});
    /// From the first to the second.
    bool send(Devices devices, const std::vector<Message>& messages, std::uint16_t mtu = 1024,
              std::array<std::size_t, 2> hosts = {0, 1});

    /// Whether the running round breaks this rule on purpose.
    bool provokes(std::string_view rule) const { return provoked_rules_.contains(rule); }

private:
    /// `make` gets a seed, and whether the adapters take inline data.
    bool play(Devices devices, std::array<std::size_t, 2> hosts,
              const std::function<rig::Program(std::uint64_t, bool)>& make);

    std::uint64_t seed_;
    Report report_;
    Coverage* coverage_;
    std::set<std::string_view> provoked_rules_;
    std::uint64_t rounds_ = 0;
};

} // namespace rnicsim::kit
