#include <rnicsim/observe/analysis/explainer.hpp>

#include <rnicsim/observe/analysis/bottleneck.hpp>

#include <algorithm>
#include <numeric>

namespace rnicsim {
namespace {

using RequestList = std::vector<const RequestRecord*>;

/// The stages of one journey. The first, which no milestone ends, is the software's time before the next post.
struct Split {
    std::array<Duration, milestone_count> parts{};
    Duration total() const { return std::accumulate(parts.begin(), parts.end(), Duration{}); }

    /// Adds the request's stages up to `last`, and the software's time from there until `next_post`.
    void add(const RequestRecord& request, Milestone last, Time next_post) {
        const Duration before = total();
        const auto times = request.stage_times(last);
        for (std::size_t i = 1; i < milestone_count; ++i) parts[i] += times[i];
        if (next_post != never) parts[0] += next_post - request.start() - (total() - before);
    }
};

std::vector<Split> splits_of(const RequestList& requests, Journey journey) {
    std::vector<Split> splits;
    if (journey == Journey::to_completion) {
        for (const RequestRecord* request : requests) {
            if (request->at(Milestone::visible) != never)
                splits.emplace_back().add(*request, Milestone::visible, never);
        }
        return splits;
    }
    // The two ends' requests alternate in a ping-pong.
    const std::size_t legs = journey == Journey::ping_pong ? 2 : 1;
    const Milestone last = journey == Journey::ping_pong ? Milestone::delivered : Milestone::visible;
    for (std::size_t i = 0; i + legs < requests.size(); i += legs) {
        Split& split = splits.emplace_back();
        for (std::size_t leg = i; leg < i + legs; ++leg) split.add(*requests[leg], last, requests[leg + 1]->start());
    }
    // perftest leaves out the two longest.
    std::ranges::stable_sort(splits, {}, &Split::total);
    if (splits.size() > 2) splits.resize(splits.size() - 2);
    return splits;
}

void add_stages(Explanation& explanation, const std::vector<Split>& splits, std::int64_t legs) {
    for (const Split& split : splits) explanation.latencies.push_back(split.total() / legs);
    std::ranges::sort(explanation.latencies);
    for (std::size_t step = 1; step <= milestone_count && !splits.empty(); ++step) {
        const std::size_t stage = step % milestone_count;
        double sum = 0;
        for (const Split& split : splits) sum += to_nanoseconds(split.parts[stage]);
        if (sum == 0) continue;
        explanation.stages.push_back({std::string(stage == 0 ? "software, until the next post" : stages[stage].name),
                                      sum / static_cast<double>(splits.size() * legs)});
    }
}

/// How long software may take from one request's end to the next one's start, without having paused.
Duration longest_turn_round(const Scenario& scenario) {
    Duration interrupt{};
    for (std::size_t host = 0; host < scenario.fabric.hosts; ++host)
        interrupt = std::max(interrupt, scenario.host(host).node.host.cpu.interrupt_latency);
    return 20us + 2 * interrupt;
}

} // namespace

Explainer::Explainer(const Scenario& scenario) : meter_(longest_turn_round(scenario)), remedies_(scenario) {
    recorder_.on_activity = [this](bool active) { meter_.set_active(active); };
}

void Explainer::begin() {
    first_request_ = recorder_.requests().size();
    meter_.take();
}

void Explainer::end(Journey journey, std::optional<std::uint64_t> bytes) {
    RequestList requests;
    std::uint64_t all_bytes = 0;
    for (std::size_t i = first_request_; i < recorder_.requests().size(); ++i) {
        requests.push_back(&recorder_.requests()[i]);
        all_bytes += requests.back()->bytes;
    }
    std::ranges::stable_sort(requests, {}, &RequestRecord::start);

    Explanation& explanation = explanations_.emplace_back(Explanation{.bytes = bytes});
    add_stages(explanation, splits_of(requests, journey), journey == Journey::ping_pong ? 2 : 1);
    const std::vector<Utilisation> utilisation = meter_.take();
    const std::uint64_t mean_bytes = bytes.value_or(all_bytes / std::max<std::size_t>(requests.size(), 1));
    explanation.bottleneck = find_bottleneck(explanation, utilisation, journey, mean_bytes, remedies_);
    explanation.utilisation = fold_alike(utilisation);
}

const std::vector<Explanation>& Explainer::explanations() {
    if (explanations_.empty()) end(Journey::to_completion);
    return explanations_;
}

std::vector<Table> explanation_tables(const std::vector<Explanation>& explanations) {
    Table stage_table{{{"bytes"}, {"stage"}, {"time_ns", 1}, {"share_percent", 1}}, {}, "stages"};
    Table utilisation{{{"bytes"}, {"resource"}, {"busy_percent", 1}, {"count"}}, {}, "utilisation"};
    Table bottleneck{{{"bytes"}, {"bottleneck"}, {"change"}, {"parameter"}, {"reason"}}, {}, "bottleneck"};
    for (const Explanation& explanation : explanations) {
        const Table::Cell bytes = explanation.bytes ? Table::Cell(*explanation.bytes) : Table::Cell();
        double total = 0;
        for (const auto& stage : explanation.stages) total += stage.value;
        for (const auto& [name, time] : explanation.stages)
            stage_table.rows.push_back({bytes, name, time, 100 * time / total});
        stage_table.rows.push_back({bytes, std::string("total"), total, 100.0});
        for (const Utilisation& row : explanation.utilisation)
            utilisation.rows.push_back({bytes, row.name, row.percent, row.count});
        const auto& [name, remedy, reason] = explanation.bottleneck;
        const auto if_any = [](const std::string& text) { return text.empty() ? Table::Cell() : text; };
        bottleneck.rows.push_back({bytes, name, if_any(remedy.change), if_any(remedy.parameter), reason});
    }
    return {bottleneck, stage_table, utilisation};
}

} // namespace rnicsim
