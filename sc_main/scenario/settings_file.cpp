#include <rnicsim/scenario/settings_file.hpp>
#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>
#include <toml++/toml.h>

#include <map>

namespace rnicsim {
namespace {

constexpr std::size_t largest_file = MiB;
constexpr int most_dots_in_line = 100;

struct Preset {
    std::string_view name;
    std::string_view text;
};
constexpr Preset presets[] = {
#include "presets.inc"
};

/// The parser limits the nesting of values but not that of dotted keys, and its tree is freed by recursion.
void refuse_deep_keys(std::string_view text, const std::string& name) {
    int line = 1;
    int dots = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char letter = text[i];
        if (letter == '\n') ++line;
        if (letter == '\n') dots = 0;
        const bool in_dotted_key = letter == '.' && i + 1 < text.size() && text[i + 1] != '.';
        if (in_dotted_key && ++dots > most_dots_in_line) {
            throw InputError(fmt::format("{}:{}: a line may have at most {} dots", name, line, most_dots_in_line));
        }
    }
}

/// The zeros of 64.000 are kept, as whoever typed them may have meant 64000, and a size or a count must then refuse it.
std::string text_of_real(const toml::value<double>& real) {
    const std::string text = fmt::format("{}", real.get());
    const bool is_whole = text.find_first_not_of("0123456789") == std::string::npos;
    const bool has_three_zeros = is_whole && real.source().end.column - real.source().begin.column == text.size() + 4;
    return has_three_zeros && text.size() <= 3 ? text + ".000" : text;
}

/// The usual cause of a syntax error, from the parser's description of it.
std::string_view syntax_hint(std::string_view description) {
    const auto has = [description](std::string_view part) { return description.find(part) != std::string_view::npos; };
    if (has("u00A0")) return " (that is a no-break space; type a plain one)";
    if (has("saw '`'")) return " (remove the ``` lines around the settings)";
    if (has("key-value pair") || has("value type") || has("integer") || has("floating"))
        return R"( (text, or a value with a unit, needs quotes: "250 ns"))";
    return {};
}

class Flattener {
public:
    Flattener(std::string file, EmptyLists empty_lists) : file_(std::move(file)), empty_lists_(empty_lists) {}

    void add(const std::string& path, const toml::node& node, bool in_array) {
        const std::string place = fmt::format("{}:{}", file_, node.source().begin.line);
        if (in_array && !node.is_value())
            throw InputError(fmt::format("{}: {}: expected a list of texts", place, path));
        if (const auto* table = node.as_table()) {
            for (const auto& [key, child] : *table)
                add(path + (path.empty() ? "" : ".") + std::string(key), child, false);
        } else if (const auto* array = node.as_array()) {
            const bool takes_list = path == "faults" || path == "fabric.faults" || path == "preset";
            if (array->empty() && (empty_lists_ == EmptyLists::refused || !takes_list))
                throw InputError(fmt::format("{}: {} is an empty list; give it a value, or leave it out", place, path));
            for (const toml::node& element : *array) add(path, element, true);
        } else if (path == "format") {
            check_version(text_of(node, place), place);
        } else if (path != "description") {
            by_line_.insert({node.source().begin.line, {path, text_of(node, place), place, in_array}});
        }
    }

    std::vector<Setting> settings() const {
        std::vector<Setting> result;
        result.reserve(by_line_.size());
        for (const auto& [line, setting] : by_line_) result.push_back(setting);
        return result;
    }

private:
    static std::string text_of(const toml::node& node, const std::string& place) {
        if (const auto* text = node.as_string()) return text->get();
        if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
        if (const auto* real = node.as_floating_point()) return text_of_real(*real);
        if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
        throw InputError(place + ": no setting is a date or a time of day");
    }

    static void check_version(const std::string& version, const std::string& place) {
        if (version == "1") return;
        throw InputError(fmt::format("{}: this rnicsim reads format 1, not {}", place, in_quotes(version)));
    }

    std::string file_;
    EmptyLists empty_lists_;
    std::multimap<toml::source_index, Setting> by_line_;
};

std::vector<Setting> parse_settings(std::string_view text, const std::string& name, EmptyLists empty_lists) {
    refuse_deep_keys(text, name);
    Flattener flattener(name, empty_lists);
    try {
        const toml::table table = toml::parse(text);
        if (table.empty()) throw InputError(name + ": the file has no settings");
        flattener.add("", table, false);
    } catch (const toml::parse_error& error) {
        const std::string_view cause = error.description();
        throw InputError(fmt::format("{}:{}: {}{}", name, error.source().begin.line, cause, syntax_hint(cause)));
    }
    return flattener.settings();
}

} // namespace

std::vector<Setting> read_settings_file(const std::string& path, EmptyLists empty_lists) {
    return parse_settings(read_text_file(path, largest_file), path, empty_lists);
}

bool is_preset_file(std::string_view name) {
    return name.find('/') != std::string_view::npos || name.ends_with(".toml");
}

std::vector<std::string_view> preset_names() {
    std::vector<std::string_view> names;
    for (const Preset& preset : presets) names.push_back(preset.name);
    return names;
}

std::vector<Setting> read_preset(const std::string& name) {
    if (is_preset_file(name)) return read_settings_file(name);
    const Preset& preset = presets[in_context("preset", [&] { return parse_choice(name, preset_names()); })];
    return parse_settings(preset.text, "preset " + name, EmptyLists::of_faults_and_presets);
}

} // namespace rnicsim
