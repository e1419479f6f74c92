#include <rnicsim/platform/rules/policy.hpp>

#include <rnicsim/platform/rules/catalogue.hpp>
#include <rnicsim/tlm/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

namespace rnicsim {
namespace {

std::vector<std::string> rule_patterns(const std::vector<std::string>& lists) {
    std::vector<std::string_view> names;
    for (const Rule& rule : rule_catalogue()) names.push_back(rule.name);
    std::vector<std::string> patterns;
    for (const std::string& list : lists) {
        std::istringstream stream(list);
        for (std::string word; std::getline(stream, word, ',');) {
            const std::string& pattern = patterns.emplace_back(trim(word) == "all" ? "*" : trim(word));
            // Not an error: a host interface or a user's module may have rules of its own.
            if (std::ranges::any_of(names, [&](std::string_view name) { return name_matches(pattern, name); }))
                continue;
            fmt::print(stderr, "rnicsim: warning: no common rule is called {}; the nearest is '{}'\n",
                       in_quotes(pattern), nearest_name(pattern, names));
        }
    }
    return patterns;
}

} // namespace

RulePolicy::RulePolicy(const std::vector<std::string>& silenced, const std::vector<std::string>& fatal)
    : silenced_(rule_patterns(silenced)), fatal_(rule_patterns(fatal)) {}

RulePolicy::Action RulePolicy::action_for(std::string_view rule) const {
    const auto matches = [rule](const std::string& pattern) { return name_matches(pattern, rule); };
    if (std::ranges::any_of(silenced_, matches)) return Action::silence;
    return std::ranges::any_of(fatal_, matches) ? Action::stop : Action::report;
}

} // namespace rnicsim
