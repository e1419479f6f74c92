#include <rnicsim/platform/studies/measurements.hpp>

#include <rnicsim/platform/perf_run.hpp>
#include <rnicsim/tlm/text.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace rnicsim {
namespace {

using Fields = std::map<std::string, std::string, std::less<>>;

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators, bool keep_empty = false) {
    std::vector<std::string_view> parts;
    for (std::size_t start = 0; start <= text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
        if (keep_empty || end > start) parts.push_back(trim(text.substr(start, end - start)));
        start = end + 1;
    }
    return parts;
}

std::optional<double> whole_number_token(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc{} && end == text.end() && std::isfinite(value) && value >= 0 ? std::optional(value)
                                                                                           : std::nullopt;
}

bool has_text(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// In lower case, without colour codes and quotes, and with spaces for underscores, so that JSON reads like a log.
std::string plain_line(std::string_view line) {
    std::string plain;
    for (std::size_t i = 0; i < line.size(); ++i) {
        if (line[i] == '\x1b') {
            while (i + 1 < line.size() && std::isalpha(static_cast<unsigned char>(line[++i])) == 0) {
            }
        } else if (line[i] != '"') {
            plain += line[i] == '_' || line[i] == '\t' || line[i] == '\r' || line[i] == '|' ? ' ' : line[i];
        }
    }
    return lower_case(plain);
}

/// The word after "key :" anywhere in the line.
std::optional<std::string> field_in(std::string_view line, std::string_view key) {
    for (std::size_t at = line.find(key); at != std::string_view::npos; at = line.find(key, at + 1)) {
        const std::string_view rest = trim(line.substr(at + key.size()));
        const bool starts_word = at == 0 || std::isalpha(static_cast<unsigned char>(line[at - 1])) == 0;
        if (!starts_word || !rest.starts_with(':')) continue;
        const std::string_view value = trim(rest.substr(1));
        return std::string(value.substr(0, value.find_first_of(" ,[}")));
    }
    return std::nullopt;
}

/// Turns the fields of one row into a measurement. All three formats name their fields as perftest's JSON does.
class RowBuilder {
public:
    explicit RowBuilder(const Fields& fields) : fields_(fields) {}

    /// Empty, with `reason` set, if the model cannot run this.
    std::optional<Measurement> build(std::string& reason) const {
        if (!fields_.contains("test"))
            throw InputError("results with no test before them; keep perftest's title or its command line");
        Measurement row{fields_.at("test"), perf_test_named(fields_.at("test"))};
        const std::string transport = text("connection type", "rc");
        if (transport != "rc" && transport != "uc" && transport != "ud")
            reason = "the transport " + in_quotes(transport);
        if (fields_.contains("unsupported")) reason = fields_.at("unsupported");
        if (!reason.empty()) return std::nullopt;

        take_options(row.options, transport);
        if (fields_.contains("link type")) row.infiniband = text("link type", "") != "ethernet";
        row.is_average = row.options.latency && !fields_.contains("t typical");
        row.value = row.options.latency ? number(row.is_average ? "t avg" : "t typical", 1e9) : gigabits(row.bytes());
        if (row.value > 0) return row;
        reason = "a result of 0";
        return std::nullopt;
    }

private:
    std::string text(std::string_view key, const char* otherwise) const {
        const auto found = fields_.find(key);
        return found != fields_.end() ? found->second : otherwise;
    }

    double number(std::string_view key, double most, const char* otherwise = "0") const {
        const std::string value = text(key, otherwise);
        const std::optional<double> parsed = whole_number_token(value);
        if (!parsed || *parsed > most)
            throw InputError(fmt::format("{} is {}, not a number up to {}", key, in_quotes(value), most));
        return *parsed;
    }

    void take_options(driver::PerfOptions& options, const std::string& transport) const {
        options.transport = transport == "rc" ? QpType::rc : transport == "uc" ? QpType::uc : QpType::ud;
        options.sizes = {static_cast<std::uint32_t>(number("msgsize", 256 * MiB, ""))};
        options.qps = std::max(1.0, number("number of qps", 4096));
        options.send_depth = number("tx depth", 16384);
        options.receive_depth = number("rx depth", 16384);
        options.mtu = number("mtu", 4096);
        options.outstanding_reads = number("outstand reads", 255);
        options.post_list = std::max(1.0, number("post list", 16384));
        options.signal_interval = number("cq moderation", 1024);
        options.bidirectional = fields_.contains("bidirectional") && !options.latency;
        options.events = fields_.contains("events");
        options.verify = false;
        if (fields_.contains("max inline data")) options.inline_bytes = number("max inline data", 2048);
        // perftest counts the messages of all QPs together.
        const auto iterations = static_cast<std::uint64_t>(number("n iterations", 1e15)) / options.qps;
        options.iterations = iterations == 0 ? 0 : round_up(std::max<std::uint64_t>(iterations, 5), options.post_list);
        if (options.mtu != 0 && (options.mtu < 256 || !std::has_single_bit(options.mtu))) {
            throw InputError(fmt::format("{} is no MTU", options.mtu));
        }
        try {
            options = options.completed();
        } catch (const std::invalid_argument& error) {
            throw InputError(error.what());
        }
    }

    /// From whichever of the bandwidth and the message rate was printed more finely. JSON gives no unit for the first.
    double gigabits(std::uint32_t bytes) const {
        const auto digits = [this](std::string_view key) {
            std::string value = text(key, "0");
            std::erase(value, '.');
            return value.size() - std::min(value.find_first_not_of('0'), value.size());
        };
        if (!fields_.contains("unit") || digits("msgrate") > digits("bw average"))
            return number("msgrate", 1e6) * bytes * 8e-3;
        return number("bw average", 1e9) * (fields_.at("unit") == "gb" ? 1 : MiB * 8e-9);
    }

    const Fields& fields_;
};

class MeasurementReader {
public:
    MeasurementReader(const std::string& name, std::vector<std::string>& notes) : name_(name), notes_(notes) {}

    std::vector<Measurement> read(std::string_view text) {
        for (const std::string_view line : split_at(text, "\n", true)) {
            ++line_;
            if (line.size() > longest_line) continue;
            in_context(fmt::format("{}:{}", name_, line_), [&] { read_line(line); });
        }
        in_context(name_, [&] { end_json_row(); });
        return std::move(rows_);
    }

private:
    static constexpr std::size_t longest_line = 64 * KiB;

    void read_line(std::string_view original) {
        const std::string line = plain_line(original);
        if (line.starts_with("# rnicsim measurements") && !line.ends_with("format 1")) {
            throw InputError("this rnicsim reads measurements of format 1");
        }
        if (line.starts_with("test,") && has_text(line, ",value")) {
            for (const std::string_view column : split_at(line, ",", true)) csv_columns_.emplace_back(column);
        } else if (!csv_columns_.empty()) {
            if (!line.empty() && !line.starts_with('#')) read_csv_row(line);
        } else if (has_text(line, "#bytes")) {
            read_column_titles(line);
        } else if (!read_table_row(line)) {
            read_title(line);
            read_fields(line);
        }
    }

    void read_title(std::string_view line) {
        const bool is_title =
            has_text(line, "bw test") || has_text(line, "latency test") || has_text(line, "bw post list test");
        for (const std::string verb : {"write", "read", "send", "atomic"}) {
            const bool command = has_text(line, "ib " + verb + " bw") || has_text(line, "ib " + verb + " lat");
            if (!command && !(is_title && has_text(line, verb))) continue;
            end_json_row();
            const bool latency = is_title ? has_text(line, "latency") : has_text(line, verb + " lat");
            settings_ = {{"test", verb + (latency ? "_lat" : "_bw")}};
            columns_.clear();
            if (has_text(line, "bidirectional") || (command && has_text(std::string(line) + ' ', " -b ")))
                settings_["bidirectional"];
            if (has_text(line, "multicast")) settings_["unsupported"] = "multicast";
            if (has_text(line, "imm")) settings_["unsupported"] = "immediate data";
            return;
        }
    }

    void read_fields(std::string_view line) {
        if (has_text(line, "with events")) settings_["events"];
        if (field_in(line, "dual-port") == "on" || field_in(line, "dual port") == "on")
            settings_["unsupported"] = "two ports";
        for (const char* key : {"number of qps", "connection type", "tx depth", "rx depth", "cq moderation", "mtu",
                                "link type", "max inline data", "outstand reads", "post list"}) {
            const bool about_receives = std::string_view(key) == "post list" && has_text(line, "recv post list");
            if (const auto value = field_in(line, key); value && !about_receives) settings_[key] = *value;
        }
        if (field_in(line, "msgsize")) end_json_row();
        for (const char* key : {"msgsize", "n iterations", "bw average", "msgrate", "t typical", "t avg"}) {
            if (const auto value = field_in(line, key)) json_row_[key] = *value;
        }
    }

    void end_json_row() {
        if (json_row_.contains("msgsize")) add_row(json_row_);
        json_row_.clear();
    }

    void read_column_titles(std::string_view line) {
        std::map<std::size_t, std::string> by_position;
        for (const auto& [title, key] :
             std::initializer_list<std::pair<const char*, const char*>>{{"#bytes", "msgsize"},
                                                                        {"#sl", "level"},
                                                                        {"#iterations", "n iterations"},
                                                                        {"bw peak", "peak"},
                                                                        {"bw average", "bw average"},
                                                                        {"msgrate[", "msgrate"},
                                                                        {"t min", "least"},
                                                                        {"t max", "most"},
                                                                        {"t typical", "t typical"},
                                                                        {"t avg", "t avg"}}) {
            if (has_text(line, title)) by_position[line.find(title)] = key;
        }
        columns_.clear();
        for (const auto& [position, key] : by_position) columns_.push_back(key);
        settings_["unit"] = has_text(line, "gb/sec") ? "gb" : "mib"; // perftest's MB has always been a MiB
        prefix_words_ = split_at(line.substr(0, line.find("#bytes")), " ").size();
    }

    /// A logger may put words, such as the time, before each line: as many as it did before the column titles.
    bool read_table_row(std::string_view line) {
        const std::vector<std::string_view> words = split_at(line, " ");
        if (columns_.size() < 3 || words.size() < prefix_words_ + columns_.size()) return false;
        Fields row;
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            std::string word(words[prefix_words_ + i]);
            std::ranges::replace(word, ',', '.');
            if (!whole_number_token(word)) return false;
            row[columns_[i]] = word;
        }
        add_row(row);
        return true;
    }

    void read_csv_row(std::string_view line) {
        const std::vector<std::string_view> cells = split_at(line, ",", true);
        if (cells.size() != csv_columns_.size())
            throw InputError(fmt::format("expected {} fields", csv_columns_.size()));
        Fields named;
        for (std::size_t i = 0; i < cells.size(); ++i) named[csv_columns_[i]] = cells[i];
        std::ranges::replace(named["test"], ' ', '_');
        constexpr auto metrics = std::to_array<std::string_view>({"bw avg gbps", "lat typical us", "lat avg us"});
        const std::size_t metric = parse_choice(named["metric"], metrics);
        Fields row{{"test", named["test"]},
                   {"msgsize", named["bytes"]},
                   {"unit", "gb"},
                   {std::array{"bw average", "t typical", "t avg"}.at(metric), named["value"]}};
        for (const auto& [column, key] :
             {std::pair{"mtu", "mtu"}, {"inline bytes", "max inline data"}, {"cq mod", "cq moderation"}}) {
            if (!named[column].empty()) row[key] = named[column];
        }
        add_row(row);
    }

    void add_row(Fields row) {
        row.insert(settings_.begin(), settings_.end());
        if (rows_.size() == most_measurements)
            throw InputError(fmt::format("there can be {} measurements at most", most_measurements));
        std::string reason;
        if (std::optional<Measurement> measurement = RowBuilder(row).build(reason))
            return rows_.push_back(std::move(*measurement));
        if (std::exchange(last_reason_, reason) != reason)
            notes_.push_back(fmt::format("{}:{}: skipped, because of {}", name_, line_, reason));
    }

    const std::string& name_;
    std::vector<std::string>& notes_;
    std::size_t line_ = 0;
    Fields settings_; ///< of the test being read
    Fields json_row_;
    std::vector<std::string> columns_;
    std::size_t prefix_words_ = 0;
    std::vector<std::string> csv_columns_;
    std::string last_reason_;
    std::vector<Measurement> rows_;
};

} // namespace

std::vector<Measurement> parse_measurements(std::string_view text, const std::string& name,
                                            std::vector<std::string>& notes) {
    std::vector<Measurement> rows = MeasurementReader(name, notes).read(text);
    if (rows.empty()) throw InputError(name + ": found no perftest results that the model can run");
    return rows;
}

} // namespace rnicsim
