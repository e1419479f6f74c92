#include <rnicsim/platform/analysis/explainer.hpp>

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

void name_bottleneck(Explanation& explanation) {
    constexpr double saturated = 85;
    if (explanation.stages.empty()) {
        explanation.bottleneck = "none";
        explanation.reason = "no request was followed to its end";
    } else if (!explanation.utilisation.empty() && explanation.utilisation[0].value >= saturated) {
        explanation.bottleneck = explanation.utilisation[0].name;
        explanation.reason = fmt::format("busy {:.1f}% of the time", explanation.utilisation[0].value);
    } else {
        explanation.bottleneck = std::ranges::max(explanation.stages, {}, &Explanation::Share::value).name;
        explanation.reason = "the longest stage; no resource is saturated, so latency sets the pace";
    }
}

} // namespace

void Explainer::begin() {
    first_request_ = recorder_.requests().size();
    for (const Module* module : all_modules()) {
        for (const Resource* resource : module->resources()) busy_before_[resource] = resource->busy_time();
    }
}

void Explainer::end(Journey journey, std::optional<std::uint64_t> bytes) {
    RequestList requests;
    Time first = never;
    Time last{};
    for (std::size_t i = first_request_; i < recorder_.requests().size(); ++i) {
        const RequestRecord& request = recorder_.requests()[i];
        requests.push_back(&request);
        first = std::min(first, request.start());
        if (request.at(Milestone::visible) != never) last = std::max(last, request.at(Milestone::visible));
    }
    if (recorder_.full()) last = now();
    std::ranges::stable_sort(requests, {}, &RequestRecord::start);

    Explanation& explanation = explanations_.emplace_back(Explanation{.bytes = bytes});
    add_stages(explanation, splits_of(requests, journey), journey == Journey::ping_pong ? 2 : 1);
    for (const Module* module : all_modules()) {
        for (const Resource* resource : module->resources()) {
            const Duration busy = resource->busy_time() - busy_before_[resource];
            if (last <= first || busy * 1000 < last - first) continue;
            explanation.utilisation.push_back({fmt::format("{}.{}", module->name(), resource->name()),
                                               std::min(100.0, 100 * to_seconds(busy) / to_seconds(last - first))});
        }
    }
    std::ranges::stable_sort(explanation.utilisation, std::greater{}, &Explanation::Share::value);
    name_bottleneck(explanation);
}

const std::vector<Explanation>& Explainer::explanations() {
    if (explanations_.empty()) end(Journey::to_completion);
    return explanations_;
}

std::vector<Table> explanation_tables(const std::vector<Explanation>& explanations) {
    Table stage_table{{{"bytes"}, {"stage"}, {"time_ns", 1}, {"share_percent", 1}}, {}, "stages"};
    Table utilisation{{{"bytes"}, {"resource"}, {"busy_percent", 1}}, {}, "utilisation"};
    Table bottleneck{{{"bytes"}, {"bottleneck"}, {"reason"}}, {}, "bottleneck"};
    for (const Explanation& explanation : explanations) {
        const Table::Cell bytes = explanation.bytes ? Table::Cell(*explanation.bytes) : Table::Cell();
        double total = 0;
        for (const auto& stage : explanation.stages) total += stage.value;
        for (const auto& [name, time] : explanation.stages)
            stage_table.rows.push_back({bytes, name, time, 100 * time / total});
        stage_table.rows.push_back({bytes, std::string("total"), total, 100.0});
        for (const auto& [name, busy] : explanation.utilisation) utilisation.rows.push_back({bytes, name, busy});
        bottleneck.rows.push_back({bytes, explanation.bottleneck, explanation.reason});
    }
    return {stage_table, utilisation, bottleneck};
}

} // namespace rnicsim
