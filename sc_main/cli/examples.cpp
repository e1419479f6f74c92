#include "command.hpp"
#include <rnicsim/scenario/settings_file.hpp>
#include <rnicsim/support/own_files.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <filesystem>
#include <map>

namespace rnicsim::cli {
namespace {

namespace fs = std::filesystem;

/// A folder of examples/, as catalogue.toml there describes it.
struct Example {
    std::string name;
    std::map<std::string, std::string> about;
};

std::vector<Example> read_examples() {
    std::vector<Example> examples;
    for (const Setting& setting : read_settings_file(own_data("examples/catalogue.toml"))) {
        const std::size_t dot = setting.path.find('.');
        const std::string name = setting.path.substr(0, dot);
        if (examples.empty() || examples.back().name != name) examples.push_back({name});
        examples.back().about[setting.path.substr(dot + 1)] = setting.value;
    }
    return examples;
}

Options::Choices names_of(const std::vector<Example>& examples) {
    Options::Choices names;
    for (const Example& example : examples) names.push_back(example.name);
    return names;
}

/// The copies can be edited even where the originals are read-only, and links become the files that they name.
void copy_example(const fs::path& from, const fs::path& to) {
    for (const fs::directory_entry& file : fs::directory_iterator(from)) {
        const fs::path copy = to / file.path().filename();
        if (fs::exists(fs::symlink_status(copy)))
            throw InputError(in_quotes(copy.string()) + " exists, and nothing was copied; name another folder");
    }
    std::error_code error;
    fs::create_directories(to, error);
    if (error) throw InputError(fmt::format("cannot make the folder {}: {}", in_quotes(to.string()), error.message()));
    for (const fs::directory_entry& file : fs::directory_iterator(from)) {
        if (!file.is_regular_file()) continue; // such as a build in a checkout
        const fs::path copy = to / file.path().filename();
        if (!fs::copy_file(file, copy, error))
            throw InputError(fmt::format("cannot write {}: {}", in_quotes(copy.string()), error.message()));
        fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
    }
}

class Examples final : public Command {
public:
    void declare(Options& options) override {
        options.argument("NAME", name_, "Copy this example out", false);
        options.offer([] { return names_of(read_examples()); });
        options.argument("FOLDER", folder_, "Where to (default: a folder of the example's name); no file is replaced",
                         false);
        options.output_format(format_);
    }

    int run() override {
        const std::vector<Example> examples = read_examples();
        if (name_.empty()) return list(examples);
        if (format_) throw InputError("--format is for the list of examples, not for copying one");
        const Options::Choices names = names_of(examples);
        const std::vector<std::string_view> choices(names.begin(), names.end());
        const Example& example = examples[in_context("example", [&] { return parse_choice(name_, choices); })];
        const std::string folder = folder_.empty() ? example.name : folder_;
        copy_example(own_data("examples") / example.name, folder);
        fmt::print("Copied to {}. In that folder, try:\n  {}\n", in_quotes(folder), example.about.at("run"));
        return 0;
    }

private:
    int list(const std::vector<Example>& examples) const {
        Table table{{{"example"}, {"for"}, {"shows"}}};
        for (const Example& example : examples)
            table.rows.push_back({example.name, example.about.at("for"), example.about.at("shows")});
        fmt::print("{}", format_tables({table}, format_.value_or(OutputFormat::table)));
        return 0;
    }

    std::string name_;
    std::string folder_;
    std::optional<OutputFormat> format_;
};

const bool has_examples = add_command<Examples>("examples", "List the examples, or copy one out");

} // namespace
} // namespace rnicsim::cli
