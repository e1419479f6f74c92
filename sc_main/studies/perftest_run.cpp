#include <rnicsim/studies/perftest_run.hpp>

#include <rnicsim/studies/perftest_text.hpp>
#include <rnicsim/support/decimal_mark.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace rnicsim::perftest {
namespace {

struct ColumnName {
    const char* title;
    const char* field;
};
constexpr std::array<ColumnName, 10> column_names{{{"#bytes", "msgsize"},
                                                   {"#sl", "level"},
                                                   {"#iterations", "n iterations"},
                                                   {"bw peak", "peak"},
                                                   {"bw average", "bw average"},
                                                   {"msgrate", "msgrate"},
                                                   {"t min", "least"},
                                                   {"t max", "most"},
                                                   {"t typical", "t typical"},
                                                   {"t avg", "t avg"}}};
/// They follow the others, and a row that lacks them is still whole.
constexpr std::array<ColumnName, 3> tail_column_names{
    {{"t stdev", "t stdev"}, {"99% percentile", "percentile 99"}, {"99.9% percentile", "percentile 99.9"}}};

std::vector<std::string> fields_under(std::string_view titles, std::span<const ColumnName> names) {
    std::map<std::size_t, std::string> by_position;
    for (const auto& [title, field] : names) {
        if (const std::size_t at = titles.find(title); at != std::string_view::npos) by_position[at] = field;
    }
    std::vector<std::string> fields;
    fields.reserve(by_position.size());
    for (const auto& [position, field] : by_position) fields.push_back(field);
    return fields;
}

bool consists_of(std::string_view word, std::string_view letters) {
    return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos;
}

/// perftest never groups digits, but prints a decimal comma under some locales.
std::string with_point(std::string_view word) {
    std::string number = DecimalMark::is_in_doubt(word) ? std::string(word) : DecimalMark::plain(word);
    std::ranges::replace(number, ',', '.');
    return number;
}

} // namespace

void Run::add_title(const ResultFields& title, bool by_server, const ResultFields& unstated) {
    if (title != title_) {
        displaced_another_ = has_settings_;
        fields_ = title_ = title;
        has_settings_ = by_server_ = false;
        ends_ = 0;
    }
    fields_.erase("events"); // each end says so again; an earlier attempt that failed must not
    fields_.insert(unstated.begin(), unstated.end());
    by_server_ = by_server_ || by_server;
    ++ends_;
}

void Run::add_settings(const ResultFields& settings) {
    for (const auto& [key, value] : settings) {
        if (has_settings_ && ends_ > 1 && fields_.contains(key) && fields_.at(key) != value) {
            displaced_another_ = true;
            ends_ = 1;
        }
        fields_[key] = value;
    }
    has_settings_ = true;
}

void Run::start_table(std::string_view titles) {
    columns_ = fields_under(titles, column_names);
    tail_columns_ = fields_under(titles, tail_column_names);
    table_ended_ = false;
    if (ignores_rows_) return;

    const bool is_bandwidth = std::ranges::count(columns_, "bw average") != 0;
    fields_["unit"] = titles.find("[gb") != std::string_view::npos ? "gb" : "mib"; // perftest's MB is a MiB
    if (titles.find("cycles]") != std::string_view::npos) fields_["skip"] = "times in CPU cycles";
    if (fields_.contains("test") && fields_.at("test").ends_with("_bw") != is_bandwidth)
        throw InputError(fmt::format("these columns are not those of {}, the last test named", fields_.at("test")));
    // A latency test prints its titles again after a histogram.
    if (++tables_ > std::max(ends_, 1U) && displaced_another_ && (is_bandwidth || !rows_.empty()))
        throw InputError("the lines of two tests are mixed; save each test's output in a file of its own");
}

bool Run::add_row(std::span<const std::string_view> words, bool strict, std::size_t line) {
    const std::size_t counts = std::ranges::count(columns_, "level") != 0 ? 3 : 2;
    const auto is_count = [](std::string_view word) { return consists_of(word, "0123456789"); };
    const auto is_figure = [](std::string_view word) { return consists_of(word, "0123456789.,"); };
    const auto has_decimals = [&](std::string_view word) { return is_figure(word) && !is_count(word); };
    if (columns_.size() <= counts || words.size() < counts || !std::ranges::all_of(words.first(counts), is_count))
        return false;
    const auto figures = words.subspan(counts, std::min(words.size(), columns_.size()) - counts);
    const bool complete = words.size() >= columns_.size() && std::ranges::all_of(figures, is_figure);
    if ((strict || table_ended_) && !(complete && std::ranges::all_of(figures, has_decimals))) return false;
    if (!figures.empty() && std::ranges::all_of(figures, is_count)) return false;
    if (ignores_rows_) return true;

    if (rows_.size() == 2 * most_measurements)
        throw InputError(fmt::format("there can be {} measurements at most", most_measurements));
    Row& row = rows_.emplace_back(Row{{}, line});
    for (std::size_t i = 0; complete && i < columns_.size(); ++i) row.fields[columns_[i]] = with_point(words[i]);
    const auto rest = words.subspan(counts + figures.size());
    for (std::size_t i = 0; i < std::min(rest.size(), tail_columns_.size()) && has_decimals(rest[i]); ++i)
        row.fields[tail_columns_[i]] = with_point(rest[i]);
    if (!complete) row.fields["skip"] = "a row that is cut short, or has something other than numbers";
    return true;
}

/// A server repeats the client's figures or, in a SEND test, has its own, with a peak of 0.
bool Run::is_servers_copy(const Row& row) const {
    if (ends_ < 2 || !row.fields.contains("peak")) return false;
    const auto has_peak = [](const Row& some) { return !consists_of(some.fields.at("peak"), "0."); };
    return std::ranges::any_of(rows_, [&](const Row& other) {
        if (!other.fields.contains("peak") || other.fields.at("msgsize") != row.fields.at("msgsize")) return false;
        return (other.line < row.line && other.fields == row.fields) || (has_peak(other) && !has_peak(row));
    });
}

void Run::report(const std::string& file, ResultList& results) const {
    for (const Row& row : rows_) {
        if (is_servers_copy(row)) continue;
        ResultFields fields = row.fields;
        fields.insert(fields_.begin(), fields_.end());
        if (has_settings_ || by_server_) skip_if_servers(fields);
        results.add(fields, fmt::format("{}:{}", file, row.line));
    }
}

} // namespace rnicsim::perftest
