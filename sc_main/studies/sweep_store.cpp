#include <rnicsim/platform/studies/sweep_store.hpp>

#include <rnicsim/platform/studies/workers.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/text.hpp>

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

std::string with_suffix(const std::filesystem::path& file, const char* suffix) { return file.string() + suffix; }

/// Discarded if the file is missing, or is not an object as shallow as ours.
Json read_json(const std::filesystem::path& file) {
    bool too_deep = false;
    const auto watch_depth = [&too_deep](int depth, Json::parse_event_t, Json&) {
        return !(too_deep = too_deep || depth > 8);
    };
    std::ifstream stream(file);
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

SweepStore::SweepStore(const SweepPlan& plan, std::filesystem::path folder, std::string version)
    : plan_(plan), folder_(std::move(folder)), version_(std::move(version)) {
    std::error_code error;
    std::filesystem::create_directory(folder_, error);
    if (error)
        throw InputError(fmt::format("cannot make the folder {}: {}", in_quotes(folder_.string()), error.message()));
}

std::filesystem::path SweepStore::file_of(const SweepPlan::Point& point) const {
    std::string identity = version_;
    for (const std::string& word : point.arguments) identity += '\0' + word;
    for (const auto& [path, value] : point.values) identity += '\0' + value;
    return folder_ / fmt::format("{:016x}.json", Random(0, identity).next());
}

std::vector<std::size_t> SweepStore::unfinished() const {
    std::vector<std::size_t> points;
    std::set<std::filesystem::path> seen; // a list may name one value twice
    for (std::size_t index = 0; index < plan_.size(); ++index) {
        const std::filesystem::path file = file_of(plan_.point(index));
        if (seen.insert(file).second && !is_record(read_json(file))) points.push_back(index);
    }
    return points;
}

void SweepStore::run(const std::vector<std::size_t>& points, const std::string& program, unsigned at_once,
                     const std::function<void(std::size_t)>& progress) const {
    const auto work = [&](std::size_t index) {
        SweepPlan::Point point = plan_.point(points[index]);
        const std::filesystem::path file = file_of(point);
        std::string name = program;
        std::vector<char*> words{name.data()};
        for (std::string& word : point.arguments) words.push_back(word.data());
        words.push_back(nullptr);
        if (std::freopen(with_suffix(file, ".out").c_str(), "w", stdout) != nullptr &&
            std::freopen(with_suffix(file, ".err").c_str(), "w", stderr) != nullptr) {
            execv(program.c_str(), words.data());
        }
        return 127;
    };
    std::size_t done = 0;
    run_in_children(points.size(), at_once, work, [&](std::size_t index, int status) {
        record(file_of(plan_.point(points[index])), status);
        progress(++done);
    });
}

void SweepStore::record(const std::filesystem::path& file, int status) const {
    constexpr std::size_t longest_message = 500;
    const Json output = read_json(with_suffix(file, ".out"));
    std::string message(longest_message, '\0');
    message.resize(std::ifstream(with_suffix(file, ".err")).read(message.data(), longest_message).gcount());
    std::replace(message.begin(), message.end(), '\n', ' ');
    if (WIFSIGNALED(status)) message += fmt::format("ended by signal {}", WTERMSIG(status));

    const bool good = status == 0 && !output.is_discarded();
    const Json entry{{"format", 1},
                     {"status", good ? "ok" : "failed"},
                     {"message", good ? "" : trim(message)},
                     {"results", output.is_discarded() ? Json::array() : output.value("results", Json::array())}};
    std::ofstream stream(with_suffix(file, ".out"));
    stream << entry.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    stream.close();
    if (!stream) throw std::runtime_error("cannot write in " + folder_.string());
    std::filesystem::rename(with_suffix(file, ".out"), file);
    std::filesystem::remove(with_suffix(file, ".err"));
}

Table SweepStore::merge(bool every_parameter, std::size_t& failures) const {
    RaggedTable table;
    for (std::size_t index = 0; index < plan_.size(); ++index) {
        const SweepPlan::Point point = plan_.point(index);
        Json entry = read_json(file_of(point));
        if (!is_record(entry))
            entry = {{"status", "missing"}, {"message", "the point did not run"}, {"results", Json::array()}};
        if (entry["status"] != "ok") ++failures;
        if (entry["results"].empty()) entry["results"].push_back(Json::object());
        for (const Json& result : entry["results"]) {
            table.add_row();
            table.set(RaggedTable::identity, "point", std::uint64_t{index});
            if (every_parameter) table.set(RaggedTable::setting, "version", version_);
            for (std::size_t i = 0; i < (every_parameter ? point.values.size() : plan_.axes()); ++i) {
                table.set(i < plan_.axes() ? RaggedTable::identity : RaggedTable::setting, point.values[i].first,
                          cell_of_text(point.values[i].second));
            }
            for (const auto& item : result.items()) table.set(RaggedTable::result, item.key(), cell_of(item.value()));
            for (const char* name : {"status", "message"}) table.set(RaggedTable::outcome, name, cell_of(entry[name]));
        }
    }
    return table.finish();
}

void SweepStore::remove() const {
    std::error_code ignored;
    for (std::size_t index = 0; index < plan_.size(); ++index) {
        const std::filesystem::path file = file_of(plan_.point(index));
        for (const char* suffix : {"", ".out", ".err"}) std::filesystem::remove(with_suffix(file, suffix), ignored);
    }
    std::filesystem::remove(folder_, ignored);
}

} // namespace rnicsim
