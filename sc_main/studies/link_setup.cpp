#include <rnicsim/studies/link_setup.hpp>

#include <rnicsim/support/quantities.hpp>

#include <cmath>

namespace rnicsim {
namespace {

/// A result this far under a limit was held back by something else.
constexpr double well_under = 0.8;

/// What the results show of the link's speed, in Gb/s one way.
struct Throughput {
    double fastest = 0;
    bool saturated = false; ///< some test had enough bytes in flight to fill the path
    bool levelled = false;  ///< and that was a bandwidth test, so the figure is the path's limit
};

Throughput throughput_of(const std::vector<Measurement>& measurements) {
    Throughput seen;
    for (const Measurement& row : measurements) {
        const driver::PerfOptions& options = row.options;
        const double one_way = options.latency ? row.bytes() * 8e-3 / row.value : row.value;
        seen.fastest = std::max(seen.fastest, options.bidirectional ? one_way / 2 : one_way);
        const std::uint32_t reads = options.outstanding_reads != 0 ? options.outstanding_reads : UINT32_MAX;
        const std::uint64_t in_flight = std::uint64_t{std::min(options.send_depth, reads)} * options.qps * row.bytes();
        const bool fills = row.bytes() >= 16 * KiB && in_flight >= 256 * KiB;
        seen.saturated = seen.saturated || fills;
        seen.levelled = seen.levelled || (fills && in_flight >= 2 * MiB && !options.latency && !options.bidirectional);
    }
    return seen;
}

/// The slowest standard link that could have carried `gigabits`.
double standard_rate(double gigabits, bool infiniband) {
    const std::vector<double> rates = infiniband ? std::vector<double>{8, 16, 32, 40, 54.55, 100, 200, 400, 800}
                                                 : std::vector<double>{1, 10, 25, 40, 50, 100, 200, 400, 800};
    const auto found = std::ranges::upper_bound(rates, gigabits);
    return found != rates.end() ? *found : rates.back();
}

/// In Gb/s.
double payload_rate(const pcie::LinkParameters& link) {
    const auto payload = static_cast<double>(link.max_payload);
    return link.tlp_rate().bits_per_second / 1e9 * payload /
           (payload + static_cast<double>(link.request_overhead(4 * GiB)));
}

class LinkSetup {
public:
    LinkSetup(Scenario& scenario, const std::vector<Measurement>& measurements, const GivenParameters& given)
        : scenario_(scenario), node_(scenario.every_host.node), measurements_(measurements), given_(given),
          seen_(throughput_of(measurements)) {}

    std::vector<std::string> adopt() {
        const bool other_kind = adopt_framing();
        adopt_mtu();
        adopt_rate(other_kind);
        adopt_pcie();
        adopt_host();
        return paths_;
    }

private:
    bool stays(const std::string& path) const { return given_.fixed.contains(path) || given_.compared.contains(path); }
    bool is_given(const std::string& path) const { return stays(path) || given_.suggested.contains(path); }
    bool is_infiniband() const { return node_.adapter.mac.wire_framing() == net::Framing::infiniband; }
    double rate() const { return node_.adapter.mac.rate.bits_per_second / 1e9; }

    void set(const std::string& path, const std::string& value) {
        scenario_.set(path, value);
        paths_.push_back(path);
    }

    void refuse_if_fixed(const std::string& path, const std::string& fact) const {
        if (!given_.fixed.contains(path)) return;
        throw InputError(
            fmt::format("{}, which the {} that was set rules out; correct it or leave it out", fact, path));
    }

    /// True if the kind changes.
    bool adopt_framing() {
        std::set<bool> kinds;
        for (const Measurement& row : measurements_) {
            if (row.infiniband) kinds.insert(*row.infiniband);
        }
        if (kinds.empty() || stays("adapter.mac.framing")) return false;
        if (kinds.size() > 1)
            throw InputError("some results are from InfiniBand and some from Ethernet; give those of one system");
        const bool changes = *kinds.begin() != is_infiniband();
        set("adapter.mac.framing", *kinds.begin() ? "infiniband" : "ethernet");
        return changes;
    }

    void adopt_mtu() {
        const std::string path = "adapter.roce.mtu";
        std::uint16_t mtu = 0;
        for (const Measurement& row : measurements_) mtu = std::max(mtu, row.options.mtu);
        const bool is_too_small = mtu > node_.adapter.roce.mtu;
        if (is_too_small) refuse_if_fixed(path, fmt::format("the results have an MTU of {}", mtu));
        if (is_too_small || (mtu != 0 && !stays(path))) set(path, std::to_string(mtu));
    }

    void adopt_rate(bool other_kind) {
        const std::string path = "adapter.mac.rate";
        const bool is_too_slow = seen_.fastest > rate();
        if (is_too_slow) refuse_if_fixed(path, fmt::format("the results reach {:.4g} Gb/s", seen_.fastest));
        if (stays(path)) return;
        const double implied = standard_rate(seen_.fastest, is_infiniband());
        const bool pcie_limits = seen_.fastest > well_under * payload_rate(node_.pcie);
        const bool suits = is_given(path) && !other_kind && (implied > 0.9 * rate() || pcie_limits);
        if (is_too_slow || (seen_.saturated && !suits)) set(path, fmt::format("{} Gb/s", implied));
    }

    /// Takes the slowest link that carries the results, if the present one cannot, or if only that explains them.
    void adopt_pcie() {
        const bool is_limit = seen_.levelled && seen_.fastest < well_under * rate();
        // Where PCI Express is the limit, a real link may do a little better than the model's.
        const double needed = seen_.fastest * (is_limit ? 0.93 : 1);
        const bool is_too_slow = payload_rate(node_.pcie) < needed;
        const bool is_unexplained = is_limit && seen_.fastest < well_under * payload_rate(node_.pcie);
        if (!is_too_slow && !is_unexplained) return;
        std::optional<pcie::LinkParameters> best;
        for (const std::uint32_t generation : {3, 2, 4, 5, 6}) {
            if (generation == 6 && best) break; // few hosts have it, so only results that need it suggest it
            for (const std::uint32_t lanes : {16, 8, 4}) {
                pcie::LinkParameters link = node_.pcie;
                if (!stays("pcie.generation")) link.generation = generation;
                if (!stays("pcie.lanes")) link.lanes = lanes;
                if (payload_rate(link) >= needed && (!best || payload_rate(link) < 0.95 * payload_rate(*best)))
                    best = link;
            }
        }
        for (const char* path : {"pcie.generation", "pcie.lanes"}) {
            if (!best) refuse_if_fixed(path, fmt::format("the results reach {:.4g} Gb/s", seen_.fastest));
        }
        if (!best || (!is_too_slow && seen_.fastest < well_under * payload_rate(*best))) return;
        if (best->generation != node_.pcie.generation) set("pcie.generation", std::to_string(best->generation));
        if (best->lanes != node_.pcie.lanes) set("pcie.lanes", std::to_string(best->lanes));
    }

    void adopt_host() {
        const std::string path = "memory.bandwidth";
        const std::optional<Plateau> plateau = plateau_of(scenario_, measurements_);
        const double present = node_.host.memory.bandwidth.bits_per_second / 1e9;
        const bool explains = plateau && plateau->is_set_by_memory() && seen_.fastest < well_under * present;
        if (!stays(path) && (explains || present < 0.97 * seen_.fastest))
            set(path, fmt::format("{:.2f} Gb/s", seen_.fastest * (explains ? 1 : 2)));
    }

    Scenario& scenario_;
    const NodeParameters& node_;
    const std::vector<Measurement>& measurements_;
    const GivenParameters& given_;
    const Throughput seen_;
    std::vector<std::string> paths_;
};

} // namespace

std::optional<Plateau> plateau_of(const Scenario& scenario, const std::vector<Measurement>& measurements) {
    const Throughput seen = throughput_of(measurements);
    if (!seen.levelled) return std::nullopt;
    const NodeParameters& node = scenario.every_host.node;
    const auto mtu = static_cast<double>(node.adapter.roce.mtu);
    const double headers = node.adapter.mac.wire_framing() == net::Framing::infiniband ? 26 : 82;
    const double link = node.adapter.mac.rate.bits_per_second / 1e9 * mtu / (mtu + headers);
    if (seen.fastest > well_under * link) return Plateau{seen.fastest, Plateau::Limit::link};
    return Plateau{seen.fastest,
                   seen.fastest > 0.95 * payload_rate(node.pcie) ? Plateau::Limit::pcie : Plateau::Limit::host};
}

std::vector<std::string> adopt_link(Scenario& scenario, const std::vector<Measurement>& measurements,
                                    const GivenParameters& given) {
    return LinkSetup(scenario, measurements, given).adopt();
}

} // namespace rnicsim
