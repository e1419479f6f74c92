#include <rnicsim/observe/analysis/utilisation.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace rnicsim {
namespace {

/// "host3.unit7" is the texts "host", ".unit" and "" around the numbers 3 and 7.
struct NumberedName {
    std::vector<std::string> texts{""};
    std::vector<std::uint64_t> numbers;

    explicit NumberedName(std::string_view name) {
        for (const char letter : name) {
            if (letter < '0' || letter > '9') {
                texts.back() += letter;
                continue;
            }
            if (numbers.empty() || !texts.back().empty()) {
                numbers.push_back(0);
                texts.emplace_back();
            }
            numbers.back() = numbers.back() * 10 + (letter - '0');
        }
    }
};

/// "3", "[1-3,7]", or "*" if that would be long.
std::string number_ranges(const std::set<std::uint64_t>& numbers) {
    constexpr std::size_t longest = 20;
    if (numbers.size() == 1) return std::to_string(*numbers.begin());
    std::string text;
    for (const std::uint64_t number : numbers) {
        if (!numbers.contains(number - 1)) {
            text += fmt::format("{}{}", text.empty() ? "" : ",", number);
        } else if (!numbers.contains(number + 1)) {
            text += fmt::format("-{}", number);
        }
    }
    return text.size() > longest ? "*" : "[" + text + "]";
}

Utilisation folded(std::span<const Utilisation* const> rows) {
    const std::vector<std::string> texts = NumberedName(rows[0]->name).texts;
    std::vector<std::set<std::uint64_t>> numbers(texts.size() - 1);
    for (const Utilisation* row : rows) {
        const NumberedName name(row->name);
        for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i].insert(name.numbers[i]);
    }
    Utilisation result{texts[0], rows[0]->percent, rows[0]->is_limit, rows.size()};
    for (std::size_t i = 0; i < numbers.size(); ++i) result.name += number_ranges(numbers[i]) + texts[i + 1];
    return result;
}

} // namespace

void UtilisationMeter::set_active(bool active) {
    active_ = active;
    if (!active) return pause();
    if (started_ != never && now() - paused_ < shortest_pause_) return;
    close_span();
    open_span();
}

void UtilisationMeter::find_gauges() {
    for (const Module* module : all_modules()) {
        for (const Resource* resource : module->resources()) gauges_.push_back({module, resource});
        for (const Limit& limit : module->limits()) gauges_.push_back({module, nullptr, limit});
    }
}

void UtilisationMeter::open_span() {
    if (gauges_.empty()) find_gauges();
    // In `lt` a thread may still be at work in the past of the stages.
    started_ = SimulationContext::outermost().settings.timing == Timing::lt ? std::min(kernel_time(), now()) : now();
    for (Gauge& gauge : gauges_) gauge.at_start = gauge.read(started_);
}

void UtilisationMeter::pause() {
    paused_ = now();
    for (Gauge& gauge : gauges_) gauge.at_pause = gauge.read(paused_);
}

void UtilisationMeter::close_span() {
    if (started_ == never) return;
    total_ += paused_ - std::exchange(started_, never);
    for (Gauge& gauge : gauges_) gauge.total += gauge.at_pause - gauge.at_start;
}

std::vector<Utilisation> UtilisationMeter::take() {
    if (active_) pause();
    close_span();
    if (active_) open_span();
    const Duration span = std::exchange(total_, 0ns);
    std::vector<Utilisation> rows;
    for (Gauge& gauge : gauges_) {
        const Duration busy = std::exchange(gauge.total, 0ns);
        if (span <= 0ns || busy < span / 1000 || busy <= 0ns) continue;
        const std::string_view name = gauge.resource != nullptr ? gauge.resource->name() : gauge.limit.name;
        rows.push_back({fmt::format("{}.{}", gauge.module->name(), name), to_seconds(busy) / to_seconds(span) * 100,
                        gauge.resource == nullptr});
    }
    std::ranges::stable_sort(rows, std::greater{}, &Utilisation::percent);
    return rows;
}

std::vector<Utilisation> fold_alike(const std::vector<Utilisation>& busiest_first) {
    std::vector<std::vector<const Utilisation*>> groups;
    std::map<std::vector<std::string>, std::size_t> latest_group;
    for (const Utilisation& row : busiest_first) {
        const auto [latest, is_first] = latest_group.try_emplace(NumberedName(row.name).texts, groups.size());
        if (is_first || row.percent < groups[latest->second][0]->percent * 0.85 - 1) {
            latest->second = groups.size();
            groups.emplace_back();
        }
        groups[latest->second].push_back(&row);
    }
    std::vector<Utilisation> rows;
    for (const std::vector<const Utilisation*>& group : groups) {
        if (group.size() >= 3) {
            rows.push_back(folded(group));
        } else {
            for (const Utilisation* row : group) rows.push_back(*row);
        }
    }
    std::ranges::stable_sort(rows, std::greater{}, &Utilisation::percent);
    return rows;
}

} // namespace rnicsim
