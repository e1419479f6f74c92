#include <rnicsim/studies/sweep_store.hpp>

#include <rnicsim/studies/parameter_digest.hpp>
#include <rnicsim/studies/workers.hpp>
#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/support/temporary_folder.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <set>

namespace rnicsim {
namespace {

using Json = nlohmann::ordered_json;

/// What a point has said on standard error, on one line: all of it, or only its warnings.
std::string message_in(const std::string& file, bool only_warnings) {
    constexpr std::size_t longest_message = 500;
    constexpr std::string_view warning = "rnicsim: warning: ";
    std::ifstream stream(file);
    std::string message;
    for (std::string line; message.size() < longest_message && std::getline(stream, line);) {
        if (!only_warnings) message += line + ' ';
        if (only_warnings && line.starts_with(warning))
            message += (message.empty() ? "" : "; ") + line.substr(warning.size());
    }
    return message.substr(0, longest_message);
}

/// Discarded if the file is missing, or is not an object as shallow as ours.
Json read_json(const std::filesystem::path& file) {
    bool too_deep = false;
    const auto watch_depth = [&too_deep](int depth, Json::parse_event_t, Json&) {
        return !(too_deep = too_deep || depth > 8);
    };
    std::ifstream stream(file);
    if (!stream) return Json::value_t::discarded;
    Json value = Json::parse(stream, watch_depth, false);
    return !too_deep && value.is_object() ? value : Json(Json::value_t::discarded);
}

bool is_record(const Json& value) {
    return !value.is_discarded() && value.value("format", Json()) == 1 && value.value("status", Json()).is_string() &&
           value.value("message", Json()).is_string() && value.value("results", Json()).is_array();
}

Table::Cell cell_of(const Json& value) {
    if (value.is_number_unsigned()) return value.get<std::uint64_t>();
    if (value.is_number()) return value.get<double>();
    return value.is_string() ? Table::Cell(value.get<std::string>()) : Table::Cell();
}

Table::Cell cell_of_text(const std::string& text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc{} && end == text.data() + text.size() ? Table::Cell(number) : Table::Cell(text);
}

/// Builds a table whose rows need not all have the same columns. Columns keep to the order of their groups.
class RaggedTable {
public:
    enum Group : std::uint8_t { identity, result, outcome, setting };

    void add_row() { rows_.emplace_back(); }
    void set(Group group, const std::string& name, Table::Cell cell) {
        const std::size_t column = columns_.try_emplace(name, group, columns_.size()).first->second.second;
        if (rows_.back().size() <= column) rows_.back().resize(column + 1);
        rows_.back()[column] = std::move(cell);
    }

    Table finish() {
        std::map<std::pair<Group, std::size_t>, std::string> ordered;
        for (const auto& [name, place] : columns_) ordered[place] = name;
        Table table{{}, std::vector<std::vector<Table::Cell>>(rows_.size())};
        for (const auto& [place, name] : ordered) {
            table.columns.push_back({name});
            for (std::size_t row = 0; row < rows_.size(); ++row) {
                table.rows[row].push_back(place.second < rows_[row].size() ? std::move(rows_[row][place.second])
                                                                           : Table::Cell());
            }
        }
        return table;
    }

private:
    std::map<std::string, std::pair<Group, std::size_t>> columns_;
    std::vector<std::vector<Table::Cell>> rows_;
};

} // namespace

SweepStore::SweepStore(const SweepPlan& plan, const SweepFolder& folder, std::string version, Progress progress)
    : plan_(plan), folder_(folder), version_(std::move(version)), progress_(std::move(progress)) {
    SweepPlan::Bases bases;
    for (std::size_t index = 0; index < plan.size(); ++index) {
        keys_.push_back(key_of(plan.point(index, bases)));
        progress_("checked", index + 1, plan.size());
    }
}

std::size_t SweepStore::digest_of(const std::string& file) {
    std::error_code error;
    const auto written = std::filesystem::last_write_time(file, error);
    if (error) throw InputError(fmt::format("{}: {}", file, error.message()));
    const auto [known, is_new] = digests_.try_emplace(file);
    if (!is_new && known->second.written == written) return known->second.value;
    if (!std::filesystem::is_regular_file(file))
        throw InputError(file + ": a sweep reads it for each point, so it must be a plain file");
    std::size_t value = 0;
    std::ifstream stream(file, std::ios::binary);
    for (std::string block(MiB, '\0'); stream.read(block.data(), std::ssize(block)).gcount() != 0;)
        value = value * 1'000'003 ^ std::hash<std::string_view>{}(std::string_view(block).substr(0, stream.gcount()));
    known->second = {written, value};
    return value;
}

std::uint64_t SweepStore::key_of(const SweepPlan::Point& point) {
    std::string identity = fmt::format("{} {}", program_digest_, digest_of_parameters(point.scenario));
    for (const std::string& file : point.files) identity += fmt::format(" {}", digest_of(file));
    for (const std::string& word : point.arguments) identity += '\0' + word;
    for (const SweepPlan::Values* values : {&point.typed, &point.inherited_by_hosts}) {
        for (const auto& [path, value] : *values) identity += fmt::format("{}{}={}", '\0', path, value);
    }
    for (const Fault& fault : point.scenario.faults) identity += '\0' + fault.text;
    return Random(0, identity).next();
}

SweepPlan::Point SweepStore::unchanged_point(std::size_t index, SweepPlan::Bases& bases) {
    SweepPlan::Point point = plan_.point(index, bases);
    if (key_of(point) == keys_[index]) return point;
    throw std::runtime_error(fmt::format("a file that point {} reads was changed while the sweep ran", index));
}

std::vector<std::size_t> SweepStore::unfinished() const {
    std::vector<std::size_t> points;
    std::set<std::uint64_t> seen; // a list may name one value twice
    for (std::size_t index = 0; index < keys_.size(); ++index) {
        if (seen.insert(keys_[index]).second && !is_record(read_json(folder_.point_file(keys_[index]))))
            points.push_back(index);
        progress_("looked up", index + 1, keys_.size());
    }
    return points;
}

void SweepStore::run(const std::vector<std::size_t>& points, unsigned at_once) {
    const TemporaryFolder scratch("rnicsim-points");
    const auto printed = [&scratch](std::size_t index) -> std::string {
        return scratch.path() / std::to_string(index);
    };
    const auto work = [&](std::size_t index) {
        SweepPlan::Bases bases;
        SweepPlan::Point point = plan_.point(points[index], bases);
        std::string name = "rnicsim";
        std::vector<char*> words{name.data()};
        for (std::string& word : point.arguments) words.push_back(word.data());
        words.push_back(nullptr);
        if (std::freopen((printed(index) + ".out").c_str(), "w", stdout) != nullptr &&
            std::freopen((printed(index) + ".err").c_str(), "w", stderr) != nullptr) {
            execv(this_program, words.data());
        }
        return 127;
    };
    std::size_t done = 0;
    run_in_children(points.size(), at_once, work, [&](std::size_t index, int status) {
        SweepPlan::Bases read_anew;
        unchanged_point(points[index], read_anew);
        record(points[index], printed(index), status);
        progress_("done", ++done, points.size());
    });
}

/// `printed` is the stem of the files that hold the point's standard output and standard error.
void SweepStore::record(std::size_t index, const std::string& printed, int status) const {
    const Json output = read_json(printed + ".out");
    const bool good = status == 0 && !output.is_discarded();
    std::string message = message_in(printed + ".err", good);
    if (WIFSIGNALED(status)) message += fmt::format("ended by signal {}", WTERMSIG(status));
    for (const char* suffix : {".out", ".err"}) unlink((printed + suffix).c_str());

    const Json entry{{"format", 1},
                     {"status", good ? "ok" : "failed"},
                     {"message", trim(message)},
                     {"results", output.is_discarded() ? Json::array() : output.value("results", Json::array())}};
    OutputFile(folder_.point_file(keys_[index]))
        .write(entry.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

SweepStore::Merged SweepStore::merge(bool every_parameter) {
    Merged merged;
    RaggedTable table;
    SweepPlan::Bases bases;
    for (std::size_t index = 0; index < plan_.size(); ++index) {
        const SweepPlan::Values values = unchanged_point(index, bases).values();
        Json entry = read_json(folder_.point_file(keys_[index]));
        if (!is_record(entry))
            entry = {{"status", "missing"}, {"message", "the point did not run"}, {"results", Json::array()}};
        const auto message = entry["message"].get<std::string>();
        if (entry["status"] != "ok") {
            ++merged.failures;
        } else if (!message.empty()) {
            merged.warnings.push_back(fmt::format("point {}: {}", index, message));
        }
        if (entry["results"].empty()) entry["results"].push_back(Json::object());
        for (const Json& result : entry["results"]) {
            table.add_row();
            table.set(RaggedTable::identity, "point", std::uint64_t{index});
            if (every_parameter) table.set(RaggedTable::setting, "version", version_);
            for (std::size_t i = 0; i < (every_parameter ? values.size() : plan_.axes()); ++i) {
                table.set(i < plan_.axes() ? RaggedTable::identity : RaggedTable::setting, values[i].first,
                          cell_of_text(values[i].second));
            }
            for (const auto& item : result.items()) table.set(RaggedTable::result, item.key(), cell_of(item.value()));
            for (const char* name : {"status", "message"}) table.set(RaggedTable::outcome, name, cell_of(entry[name]));
        }
        progress_("merged", index + 1, plan_.size());
    }
    merged.table = table.finish();
    return merged;
}

} // namespace rnicsim
