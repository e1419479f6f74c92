#include <rnicsim/studies/perftest_json.hpp>

#include <rnicsim/studies/perftest_text.hpp>

#include <fmt/core.h>

namespace rnicsim::perftest {
namespace {

constexpr std::size_t longest_object = 16 * KiB;

/// The fields of a "test_info" or "results" object. Empty for any other.
ResultFields fields_of_object(std::string_view object) {
    const std::string plain = plain_text(printed_text(object));
    ResultFields fields;
    if (find_field(plain, "msgsize")) {
        for (const char* key :
             {"msgsize", "n iterations", "msgrate", "t typical", "t avg", "percentile 99", "percentile 99.9"})
            fields.merge(find_field(plain, key).fields);
    }
    if (Found title = find_title(plain); title && find_field(plain, "test")) {
        fields.merge(title.fields);
        fields.merge(find_settings(plain).fields);
        skip_if_servers(fields);
    }
    return fields;
}

} // namespace

void take_json_reports(std::string& text, const std::string& file, ResultList& results) {
    ResultFields test;
    std::vector<std::pair<ResultFields, std::string>> waiting; // tools that sort keys put the results first
    bool results_come_first = false;
    const auto add_waiting = [&] {
        for (auto& [fields, place] : waiting) {
            fields.insert(test.begin(), test.end());
            results.add(fields, place);
        }
        waiting.clear();
    };
    std::size_t line = 1;
    std::size_t open = std::string::npos;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\n') ++line;
        if (text[at] == '{') open = at;
        if (text[at] != '}' || open == std::string::npos) continue;
        const std::size_t start = std::exchange(open, std::string::npos);
        if (at - start > longest_object) continue;
        const ResultFields fields = fields_of_object(std::string_view(text).substr(start, at - start));
        if (fields.empty()) continue;
        for (std::size_t i = start; i < at; ++i) text[i] = text[i] == '\n' ? '\n' : ' ';
        if (fields.contains("test")) test = fields;
        if (fields.contains("msgsize")) waiting.emplace_back(fields, fmt::format("{}:{}", file, line));
        results_come_first = results_come_first || test.empty();
        if (!results_come_first || fields.contains("test")) add_waiting();
    }
    test.clear();
    add_waiting();
}

} // namespace rnicsim::perftest
