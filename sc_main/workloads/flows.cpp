#include <rnicsim/support/random.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/flows.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace rnicsim {
namespace {

class FlowList {
public:
    FlowList(const Flow& model, std::uint32_t hosts) : model_(model), hosts_(hosts) {}

    void incast(std::uint32_t target) {
        if (target >= hosts_)
            throw InputError(fmt::format("traffic.target is {}, but there are {} hosts", target, hosts_));
        for (std::uint32_t host = 0; host < hosts_; ++host) {
            if (host != target) add(host, target);
        }
    }

    /// Sattolo's shuffle gives a single cycle, so nobody sends to itself.
    void permutation(Random random) {
        std::vector<std::uint32_t> partner(hosts_);
        std::iota(partner.begin(), partner.end(), 0);
        for (std::uint32_t i = hosts_ - 1; i > 0; --i) std::swap(partner[i], partner[random.below(i)]);
        for (std::uint32_t host = 0; host < hosts_; ++host) add(host, partner[host]);
    }

    void all_to_all() {
        for (std::uint32_t distance = 1; distance < hosts_; ++distance) {
            for (std::uint32_t host = 0; host < hosts_; ++host) add(host, (host + distance) % hosts_);
        }
    }

    /// Reduce-scatter and then all-gather: in each step every host passes on the chunk that it has just received.
    void ring_all_reduce() {
        if (model_.operation == FlowOperation::read)
            throw InputError("ring-all-reduce needs the operation write or send");
        model_.bytes = divide_rounding_up(model_.bytes, hosts_);
        for (std::uint32_t step = 0; step < 2 * (hosts_ - 1); ++step) {
            for (std::uint32_t host = 0; host < hosts_; ++host) {
                Flow& flow = add(host, (host + 1) % hosts_);
                flow.connection = host;
                if (step > 0) flow.after = (step - 1) * hosts_ + (host + hosts_ - 1) % hosts_;
            }
        }
    }

    std::vector<Flow> flows;

private:
    Flow& add(std::uint32_t source, std::uint32_t destination) {
        if (flows.size() == most_flows) throw InputError(fmt::format("the traffic has more than {} flows", most_flows));
        Flow& flow = flows.emplace_back(model_);
        flow.source = source;
        flow.destination = destination;
        flow.connection = static_cast<std::uint32_t>(flows.size() - 1);
        return flow;
    }

    Flow model_;
    std::uint32_t hosts_;
};

Table::Cell jain_index(const std::vector<double>& shares) {
    const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
    const double squares = std::inner_product(shares.begin(), shares.end(), shares.begin(), 0.0);
    if (squares == 0) return {};
    return sum * sum / (static_cast<double>(shares.size()) * squares);
}

/// By nearest rank.
Table::Cell percentile(const std::vector<double>& sorted, std::size_t percent) {
    if (sorted.empty()) return {};
    return sorted[divide_rounding_up(sorted.size() * percent, 100) - 1];
}

double gigabit_rate(std::uint64_t bytes, Duration duration) {
    return bytes == 0 ? 0 : static_cast<double>(bytes) * 8 / to_nanoseconds(duration);
}

} // namespace

std::vector<Flow> make_flows(const TrafficParameters& traffic, std::uint32_t hosts, std::uint64_t seed) {
    const Flow model{.bytes = traffic.size,
                     .operation = static_cast<FlowOperation>(parse_choice(traffic.operation, flow_operation_names)),
                     .priority = static_cast<std::uint8_t>(traffic.priority)};
    if (traffic.pattern == "flows") {
        if (traffic.flows.empty()) throw InputError("the pattern 'flows' needs a file in traffic.flows");
        return read_flow_file(traffic.flows, model, hosts);
    }
    if (hosts < 2) throw InputError("a traffic pattern needs at least 2 hosts");
    FlowList list(model, hosts);
    if (traffic.pattern == "incast") list.incast(traffic.target);
    if (traffic.pattern == "permutation") list.permutation(Random(seed, "permutation"));
    if (traffic.pattern == "all-to-all") list.all_to_all();
    if (traffic.pattern == "ring-all-reduce") list.ring_all_reduce();
    return std::move(list.flows);
}

bool start_together(std::span<const Flow> flows) {
    return std::ranges::all_of(flows, [&](const Flow& flow) { return !flow.after && flow.start == flows[0].start; });
}

Table summarise_flows(std::span<const Flow> flows, std::span<const FlowResult> results) {
    std::vector<double> times;
    std::vector<double> rates;
    std::vector<double> early_shares;
    std::uint64_t bytes = 0;
    Duration last_end{};
    for (std::size_t i = 0; i < flows.size(); ++i) {
        const FlowResult& result = results[i];
        const std::optional<Duration> end = result.end();
        if (!end) continue;
        bytes += flows[i].bytes;
        last_end = std::max(last_end, *end);
        times.push_back(to_microseconds(*end - result.start));
        if (flows[i].bytes == 0) continue; // it asks for no share
        rates.push_back(gigabit_rate(flows[i].bytes, *end - result.start));
        early_shares.push_back(result.concurrent_bytes);
    }
    std::sort(times.begin(), times.end());
    Table table{{{"flows"},
                 {"completed"},
                 {"bytes"},
                 {"duration_us", 2},
                 {"goodput_gbps", 2},
                 {"fct_p50_us", 2},
                 {"fct_p95_us", 2},
                 {"fct_p99_us", 2},
                 {"fct_max_us", 2},
                 {"jain"},
                 {"jain_concurrent"}},
                {{flows.size(), times.size(), bytes, to_microseconds(last_end), gigabit_rate(bytes, last_end),
                  percentile(times, 50), percentile(times, 95), percentile(times, 99), percentile(times, 100),
                  jain_index(rates), start_together(flows) ? jain_index(early_shares) : Table::Cell{}}}};
    constexpr std::size_t counts = 3;
    if (times.size() != flows.size()) std::fill(table.rows[0].begin() + counts, table.rows[0].end(), Table::Cell{});
    return table;
}

Table list_flows(std::span<const Flow> flows, std::span<const FlowResult> results) {
    Table table{{{"source"}, {"destination"}, {"operation"}, {"bytes"}, {"start_us"}, {"fct_us"}, {"goodput_gbps", 2}},
                {},
                "flows"};
    for (std::size_t i = 0; i < flows.size(); ++i) {
        const Flow& flow = flows[i];
        const FlowResult& result = results[i];
        const std::optional<Duration> end = result.end();
        const Duration time = end.value_or(result.start) - result.start;
        table.rows.push_back(
            {std::uint64_t{flow.source}, std::uint64_t{flow.destination},
             std::string(flow_operation_names[raw(flow.operation)]), flow.bytes,
             flow.after && !results[*flow.after].arrived ? Table::Cell{} : to_microseconds(result.start),
             end ? to_microseconds(time) : Table::Cell{}, end ? gigabit_rate(flow.bytes, time) : Table::Cell{}});
    }
    return table;
}

} // namespace rnicsim
