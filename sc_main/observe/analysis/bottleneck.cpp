#include <rnicsim/observe/analysis/bottleneck.hpp>

#include <algorithm>

namespace rnicsim {
namespace {

/// Whatever is the limit makes those that follow it here run out too, because work backs up behind it.
constexpr auto limits_innermost_first = std::to_array<std::string_view>(
    {".posted_header_credits", ".posted_data_credits", ".non_posted_header_credits", ".completion_header_credits",
     ".completion_data_credits", ".tags", ".concurrent_misses", ".entries", ".write_window", ".ack_timeout",
     ".receiver_not_ready", ".pacing", ".prefetch_time", ".outstanding_reads", ".prefetch_depth",
     ".interrupt_latency"});
constexpr std::string_view software_depth = ".send_queue_depth";
constexpr std::string_view computing = ".computing";

template <typename Test>
const Utilisation* first_where(const std::vector<Utilisation>& utilisation, const Test& test) {
    const auto found = std::ranges::find_if(utilisation, test);
    return found != utilisation.end() ? &*found : nullptr;
}

/// A processor that polls in vain looks busier than it is. So it is taken to be idle while its software waits.
std::vector<Utilisation> with_processors_discounted(std::vector<Utilisation> utilisation) {
    std::map<std::string, double> waits;
    for (const Utilisation& row : utilisation) {
        if (row.name.ends_with(software_depth)) waits[row.name.substr(0, row.name.rfind('.'))] = row.percent;
    }
    for (Utilisation& row : utilisation) {
        if (row.name.ends_with(computing))
            row.percent = std::min(row.percent, 100 - waits[row.name.substr(0, row.name.rfind('.'))]);
    }
    std::ranges::stable_sort(utilisation, std::greater{}, &Utilisation::percent);
    return utilisation;
}

const Utilisation* busiest_resource(const std::vector<Utilisation>& utilisation) {
    const Utilisation* busiest = first_where(utilisation, [](const Utilisation& row) { return !row.is_limit; });
    // A receiver's polls in vain fill whatever time is left.
    const Utilisation* hardware = first_where(
        utilisation, [](const Utilisation& row) { return !row.is_limit && !row.name.ends_with(computing); });
    if (hardware != nullptr && hardware->percent >= 0.98 * busiest->percent) busiest = hardware;
    constexpr std::string_view egress = "roce.egress";
    if (busiest == nullptr || !busiest->name.ends_with(egress)) return busiest;
    // It counts the wire's time as well as the gaps between messages.
    const std::string wire = busiest->name.substr(0, busiest->name.size() - egress.size()) + "mac.transmitter";
    const Utilisation* port = first_where(utilisation, [&](const Utilisation& row) { return row.name == wire; });
    return port != nullptr && port->percent > busiest->percent / 2 ? port : busiest;
}

/// Of the adapter's limits that ran out about as often as any, the one that made the others do so.
const Utilisation* tightest_limit(const std::vector<Utilisation>& utilisation) {
    const Utilisation* most = first_where(
        utilisation, [](const Utilisation& row) { return row.is_limit && !row.name.ends_with(software_depth); });
    if (most == nullptr) return nullptr;
    for (const std::string_view name : limits_innermost_first) {
        const Utilisation* row = first_where(utilisation, [name](const auto& any) { return any.name.ends_with(name); });
        if (row != nullptr && row->percent >= 0.85 * most->percent) return row;
    }
    return most;
}

/// Limits also run out while a resource is saturated. One is to blame only if it leaves every resource some rest.
const Utilisation* most_loaded(const std::vector<Utilisation>& utilisation) {
    const Utilisation* busiest = first_where(utilisation, [](const Utilisation& row) { return !row.is_limit; });
    const Utilisation* limit = tightest_limit(utilisation);
    if (limit == nullptr || (busiest != nullptr && limit->percent <= 1.03 * busiest->percent))
        return busiest_resource(utilisation);
    return limit;
}

} // namespace

Bottleneck find_bottleneck(const Explanation& explanation, const std::vector<Utilisation>& utilisation, Journey journey,
                           std::uint64_t message_bytes, const Remedies& remedies) {
    const auto blame = [&](const Utilisation& row, std::string_view preface) {
        const double percent = std::ranges::find(utilisation, row.name, &Utilisation::name)->percent;
        return Bottleneck{
            row.name, remedies.for_resource(row.name, message_bytes),
            fmt::format("{}{} {:.1f}% of the time", preface, row.is_limit ? "held work back" : "busy", percent)};
    };
    const std::vector<Utilisation> loads = with_processors_discounted(utilisation);
    const Utilisation* loaded = most_loaded(loads);
    if (loaded != nullptr && loaded->percent >= (loaded->is_limit ? 70 : 85)) return blame(*loaded, "");
    if (explanation.stages.empty()) return {"none", {}, "no request was followed to its end"};

    // More requests in flight help only while the typical one waits in no queue.
    const std::vector<Duration>& latencies = explanation.latencies;
    const bool requests_queue = latencies[latencies.size() / 2] > latencies.front() * 3 / 2;
    const Utilisation* depth =
        first_where(utilisation, [](const Utilisation& row) { return row.name.ends_with(software_depth); });
    if (depth != nullptr && depth->percent >= 10 && !requests_queue) {
        // Nor while the queue is full because its QP waits for a timer.
        const Utilisation* timer = first_where(utilisation, [](const Utilisation& row) {
            return row.name.ends_with(".receiver_not_ready") || row.name.ends_with(".ack_timeout");
        });
        return blame(timer != nullptr && timer->percent > depth->percent ? *timer : *depth, "");
    }

    const Explanation::Share& longest = *std::ranges::max_element(explanation.stages, {}, &Explanation::Share::value);
    const Remedy shorter = remedies.for_stage(longest.name, Duration{static_cast<std::int64_t>(longest.value * 1e3)});
    // The two ends of a ping-pong take turns.
    const double half_the_time = journey == Journey::ping_pong ? 25 : 50;
    if (loaded != nullptr && (loaded->percent >= half_the_time || shorter.parameter.empty()))
        return blame(*loaded, "nothing is saturated throughout; this is the most loaded, ");
    return {longest.name, shorter, "the longest stage; no resource is saturated, so latency sets the pace"};
}

} // namespace rnicsim
