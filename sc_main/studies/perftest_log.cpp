#include <rnicsim/studies/perftest_log.hpp>

#include <rnicsim/studies/perftest_run.hpp>
#include <rnicsim/studies/perftest_text.hpp>
#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace rnicsim::perftest {
namespace {

constexpr std::size_t longest_line = 4 * KiB;
constexpr std::size_t most_prefix_words = 24;
constexpr std::size_t most_runs = 100'000;

/// Like "12:00:01", "86.125000" or "1700000000", and unlike a rank or an IP address.
bool is_timestamp(std::string_view number) {
    const std::size_t colon = number.find(':');
    const std::size_t point = number.find('.');
    if (colon != number.npos && colon + 5 < number.size() && number[colon + 3] == ':') return true;
    if (point != number.npos) return point == number.rfind('.') && number.size() - point > 3;
    return number.size() >= 10;
}

/// A prefix without what changes from line to line: its timestamps or, to find line numbers too, all its numbers.
std::string source_named_by(std::string_view prefix, bool keep_numbers) {
    std::string source;
    while (!prefix.empty()) {
        const bool is_number = std::isdigit(static_cast<unsigned char>(prefix[0])) != 0;
        const std::string_view part = prefix.substr(0, is_number ? prefix.find_first_not_of("0123456789:.,") : 1);
        if (part != " ") source += is_number && (!keep_numbers || is_timestamp(part)) ? "0" : part;
        prefix.remove_prefix(part.size());
    }
    return source;
}

/// Joins a command's line, which ends in a backslash, to the next, without that one's prefix and the shell's "> ".
std::string joined_lines(std::string_view first, std::string_view next) {
    const std::vector<std::string_view> prefix = words_of(first.substr(0, find_command(first).at));
    const std::vector<std::string_view> words = words_of(next);
    std::size_t at = 0;
    while (at < std::min(prefix.size(), words.size()) &&
           source_named_by(prefix[at], true) == source_named_by(words[at], true))
        ++at;
    if (at < words.size() && words[at] == ">") ++at;
    std::string joined(first.substr(0, first.rfind('\\')));
    for (; at < words.size(); ++at) joined.append(" ").append(words[at]);
    return joined;
}

/// What the model cannot repeat of the commands in a loop or a list. It holds for every result until the next prompt.
class StandingSkips {
public:
    /// `command` is where the line's last command starts, if it has one.
    void read_line(std::string_view printed, std::size_t command) {
        const std::vector<std::string_view> words = words_of(printed);
        const bool has_prompt = std::ranges::any_of(words, is_prompt);
        if (has_prompt) open_loops_ = 0;
        if (has_prompt || (open_loops_ == 0 && command <= longest_bare_start)) reasons_.clear();
        bool repeats = open_loops_ != 0;
        for (std::size_t i = 0; i < words.size(); ++i) {
            const std::string_view word = words[i];
            const bool starts_command = i == 0 || words[i - 1].ends_with(';') || words[i - 1] == ">";
            const bool ends_loop = (starts_command && word.starts_with("done")) || word.ends_with(";done");
            if ((starts_command && word == "do") || word.ends_with(";do")) ++open_loops_;
            if (ends_loop && open_loops_ != 0) --open_loops_;
            repeats = repeats || open_loops_ != 0 || is_listed(word, repeating_programs);
        }
        for (unsigned count = 0; count < most_commands && command != printed.npos; ++count) {
            const Found found = find_command(printed);
            if (!found) break;
            if ((repeats || count != 0) && found.fields.contains("skip"))
                reasons_[found.fields.at("test")] = found.fields.at("skip");
            printed = printed.substr(0, found.at);
        }
    }

    /// For a test that has started, which also shows that any loop has been typed to its end.
    ResultFields fields_for(const std::string& test) {
        open_loops_ = 0;
        return reasons_.contains(test) ? ResultFields{{"skip", reasons_.at(test)}} : ResultFields{};
    }

private:
    static constexpr std::size_t longest_bare_start = 4; ///< as in "+ ./ib_write_bw"
    static constexpr unsigned most_commands = 16;
    static constexpr std::string_view repeating_programs = " xargs parallel watch mpirun mpiexec srun pdsh clush ";

    static bool is_prompt(std::string_view word) {
        return word.ends_with('$') || word.ends_with("]#") || (word.ends_with('#') && word.find('@') != word.npos);
    }

    std::map<std::string, std::string> reasons_; ///< by test
    unsigned open_loops_ = 0;
};

class LogReader {
public:
    void read_line(std::string_view original, std::size_t line) {
        const std::string printed = printed_text(original);
        const std::string plain = plain_text(printed);
        const std::string unfinished = std::exchange(unfinished_command_, {});
        const auto before = [&plain](std::size_t at) { return std::string_view(plain).substr(0, at); };
        const auto find = [&plain](std::string_view one, std::string_view other = "\n") {
            return std::min(plain.find(one), plain.find(other));
        };
        if (const std::size_t at = find("#bytes"); at != plain.npos) {
            read_command(printed);
            read_column_titles(before(at), std::string_view(plain).substr(at));
        } else if (read_row(plain, line)) {
        } else if (const Found title = find_title(plain)) {
            read_title(before(title.at), title.fields);
        } else if (const Found settings = find_settings(plain)) {
            read_settings(before(settings.at), settings.fields);
        } else if (const std::size_t side = find("local results", "remote results"); side != plain.npos) {
            if (Run* run = run_of(before(side))) run->ignore_further_rows();
        } else if (const std::size_t rule = find("--------"); rule != plain.npos && !find_command(printed)) {
            if (Run* run = run_of(before(rule))) run->end_table();
        } else if (find("waiting for client to") != plain.npos) {
            server_is_next_ = true;
        } else {
            read_command(unfinished.empty() ? printed : joined_lines(unfinished, printed));
        }
    }

    void report(const std::string& file, ResultList& results) const {
        for (const Run& run : runs_) run.report(file, results);
    }

private:
    using RunIndex = std::map<std::string, Run*>;

    static Run* look_up(const RunIndex& index, const std::string& source) {
        const auto found = index.find(source);
        return found != index.end() ? found->second : nullptr;
    }

    Run* run_of(std::string_view prefix) {
        if (Run* run = look_up(by_source_, source_named_by(prefix, true))) return run;
        if (Run* run = look_up(by_shape_, source_named_by(prefix, false))) return run;
        return runs_.empty() ? nullptr : &runs_.back();
    }

    Run& start_run(std::string_view prefix, ResultFields fields) {
        if (runs_.size() == most_runs) throw InputError(fmt::format("a file can have {} tests at most", most_runs));
        Run* run = &runs_.emplace_back(std::move(fields));
        by_source_[source_named_by(prefix, true)] = by_shape_[source_named_by(prefix, false)] = run;
        last_prefix_ = prefix;
        return *run;
    }

    /// Without a title, the command line is all that names the test.
    Run& start_untitled_run(std::string_view prefix) {
        Run& run = start_run(prefix, std::exchange(command_, {}));
        if (std::exchange(server_is_next_, false)) run.add_settings({});
        return run;
    }

    void read_command(std::string_view printed) {
        Found command = find_command(printed);
        // Some loggers put the program's name in front of every line.
        const bool is_prefix = command.fields.size() == 1 &&
                               last_prefix_.find(plain_text("ib_" + command.fields.at("test"))) != std::string::npos;
        if (command && trim(printed).ends_with('\\') && printed.size() < longest_line) {
            unfinished_command_ = printed;
        } else {
            standing_skips_.read_line(printed, is_prefix ? std::string_view::npos : command.at);
        }
        if (command && !is_prefix) command_ = std::move(command.fields);
    }

    void read_title(std::string_view prefix, const ResultFields& title) {
        // The settings under the title say all that the command did, except what the model cannot repeat.
        ResultFields unstated = standing_skips_.fields_for(title.at("test"));
        if (command_.contains("skip") && command_.at("test") == title.at("test")) unstated["skip"] = command_["skip"];
        command_.clear();
        Run* run = look_up(by_source_, source_named_by(prefix, true));
        if (run == nullptr || run->has_table()) run = &start_run(prefix, {});
        run->add_title(title, std::exchange(server_is_next_, false), unstated);
    }

    void read_settings(std::string_view prefix, const ResultFields& settings) {
        Run* run = run_of(prefix);
        const bool is_perftests = settings.contains("number of qps") || settings.contains("connection type");
        if (run == nullptr || run->has_table()) run = is_perftests ? &start_untitled_run(prefix) : nullptr;
        if (run != nullptr) run->add_settings(settings);
    }

    void read_column_titles(std::string_view prefix, std::string_view titles) {
        Run* run = run_of(prefix);
        if (run == nullptr || (run->has_table() && !command_.empty())) run = &start_untitled_run(prefix);
        command_.clear();
        run->start_table(titles);
    }

    bool read_row(std::string_view plain, std::size_t line) {
        const std::vector<std::string_view> words = words_of(plain);
        enum class Match : std::uint8_t { source, shape, none };
        for (const Match match : {Match::source, Match::shape, Match::none}) {
            for (std::size_t first = 0; first < std::min(words.size(), most_prefix_words) && !runs_.empty(); ++first) {
                if (words[first].find_first_not_of("0123456789") != std::string_view::npos) continue;
                const std::string_view prefix(plain.data(), words[first].data());
                Run* run = match == Match::source  ? look_up(by_source_, source_named_by(prefix, true))
                           : match == Match::shape ? look_up(by_shape_, source_named_by(prefix, false))
                                                   : &runs_.back();
                if (run != nullptr && run->add_row(std::span(words).subspan(first), match == Match::none, line))
                    return true;
            }
        }
        return false;
    }

    std::deque<Run> runs_;
    RunIndex by_source_; ///< the latest run of each
    RunIndex by_shape_;
    std::string last_prefix_;
    ResultFields command_;           ///< the latest, until a run has taken it
    std::string unfinished_command_; ///< the last line, if a backslash continues it
    StandingSkips standing_skips_;
    bool server_is_next_ = false;
};

} // namespace

void read_log(std::string_view text, const std::string& file, ResultList& results) {
    LogReader reader;
    for (std::size_t line = 1; !text.empty(); ++line) {
        const std::string_view whole_line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(whole_line.size() + 1, text.size()));
        if (whole_line.empty() || whole_line.size() > longest_line) continue;
        in_context(fmt::format("{}:{}", file, line), [&] { reader.read_line(whole_line, line); });
    }
    reader.report(file, results);
}

} // namespace rnicsim::perftest
