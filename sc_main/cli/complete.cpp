/// What the scripts in completions/ ask. They fall back on file names where nothing is printed.
#include "command.hpp"

#include <fmt/core.h>

#include <span>
#include <sstream>

namespace rnicsim::cli {
namespace {

using Choices = Options::Choices;

Choices split_at(char separator, const std::string& text) {
    Choices parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
}

Choices values_of(const Options::Option& option) {
    if (option.choices) return option.choices();
    return option.value_name.find('|') == std::string::npos ? Choices{} : split_at('|', option.value_name);
}

/// The option of this name, if the next word is its value.
const Options::Option* taking_value(const Options& options, const std::string& name) {
    for (const Options::Option& option : options.all()) {
        if (option.kind == Options::Kind::value && std::ranges::count(split_at(',', option.names), name) != 0)
            return &option;
    }
    return nullptr;
}

Choices long_names(const Options& options) {
    Choices names{"--help"};
    for (const Options::Option& option : options.all()) {
        for (const std::string& name : split_at(',', option.names)) {
            if (!option.group.empty() && name.starts_with("--")) names.push_back(name);
        }
    }
    return names;
}

/// What may stand where `typed` does, after the words `earlier` of a command.
Choices candidates(const Options& options, std::span<const std::string> earlier, const std::string& typed) {
    const Options::Option* awaiting = nullptr;
    std::size_t positionals = 0;
    for (const std::string& word : earlier) {
        if (word == "--") return {};
        if (awaiting == nullptr && !word.starts_with('-')) ++positionals;
        awaiting = awaiting == nullptr ? taking_value(options, word) : nullptr;
    }
    if (awaiting != nullptr) return values_of(*awaiting);
    if (const std::size_t equals = typed.find('='); equals != std::string::npos) {
        const Options::Option* option = taking_value(options, typed.substr(0, equals));
        Choices joined = option == nullptr ? Choices{} : values_of(*option);
        for (std::string& value : joined) value.insert(0, typed, 0, equals + 1);
        return joined;
    }
    if (typed.starts_with('-')) return long_names(options);
    for (const Options::Option& option : options.all()) {
        if (option.is_positional() && positionals-- == 0) return values_of(option);
    }
    return {};
}

class Complete final : public Command {
public:
    void declare(Options& options) override {
        options.arguments("WORD", words_, "After \"--\": the words that follow rnicsim, up to the one being typed");
    }

    int run() override {
        if (words_.empty()) words_.emplace_back();
        const std::vector<std::string_view> names = command_names();
        Choices choices;
        if (words_.size() == 1) {
            choices.assign(names.begin(), names.end());
            if (words_[0].starts_with('-')) choices = {"--help", "--version"};
        } else if (std::ranges::count(names, words_[0]) != 0) {
            choices = candidates(DeclaredCommand(words_[0]).options, std::span(words_).subspan(1, words_.size() - 2),
                                 words_.back());
        }
        for (const std::string& choice : choices) {
            if (choice.starts_with(words_.back())) fmt::print("{}\n", choice);
        }
        return 0;
    }

private:
    std::vector<std::string> words_;
};

const bool has_complete = add_command<Complete>("complete", "Complete the last word of a command line, for a shell");

} // namespace
} // namespace rnicsim::cli
