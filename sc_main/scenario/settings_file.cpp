#include <rnicsim/scenario/settings_file.hpp>
#include <rnicsim/scenario/toml_text.hpp>
#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <map>

namespace rnicsim {
namespace {

constexpr std::size_t largest_file = MiB;

struct Preset {
    std::string_view name;
    std::string_view text;
};
constexpr Preset presets[] = {
#include "presets.inc"
};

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
            check_format(node, place);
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
    std::string file_;
    EmptyLists empty_lists_;
    std::multimap<toml::source_index, Setting> by_line_;
};

std::vector<Setting> parse_settings(std::string_view text, const std::string& name, EmptyLists empty_lists) {
    const toml::table table = parse_toml(text, name);
    if (table.empty()) throw InputError(name + ": the file has no settings");
    Flattener flattener(name, empty_lists);
    flattener.add("", table, false);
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

std::string_view preset_text(const std::string& name) {
    return presets[in_context("preset", [&] { return parse_choice(name, preset_names()); })].text;
}

std::string preset_description(const std::string& name) {
    return parse_toml(preset_text(name), "preset " + name)["description"].value_or("");
}

std::vector<Setting> read_preset(const std::string& name) {
    if (is_preset_file(name)) return read_settings_file(name);
    return parse_settings(preset_text(name), "preset " + name, EmptyLists::of_faults_and_presets);
}

} // namespace rnicsim
