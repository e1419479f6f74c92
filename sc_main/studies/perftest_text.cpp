#include <rnicsim/studies/perftest_text.hpp>

#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/text.hpp>

#include <algorithm>

namespace rnicsim::perftest {
namespace {

constexpr std::size_t absent = std::string_view::npos;

struct CommandOption {
    char letter;
    std::string_view name;
    const char* field;
    const char* value = nullptr; ///< null if the option takes one
};
constexpr std::array<CommandOption, 16> command_options{{
    {'q', "qp", "number of qps"},
    {'t', "tx-depth", "tx depth"},
    {'r', "rx-depth", "rx depth"},
    {'m', "mtu", "mtu"},
    {'c', "connection", "connection type"},
    {'I', "inline_size", "max inline data"},
    {'l', "post_list", "post list"},
    {'Q', "cq-mod", "cq moderation"},
    {'o', "outs", "outstand reads"},
    {'b', "bidirectional", "bidirectional", ""},
    {'e', "events", "events", ""},
    {'C', "report-cycles", "skip", "times in CPU cycles"},
    {'O', "dualport", "skip", "two ports"},
    {'g', "mcg", "skip", "multicast"},
    {0, "rate_limit", "skip", "a rate limit"},
    {0, "write_with_imm", "skip", "immediate data"},
}};
/// The other short options that take no value, and so may have more options behind them in one word.
constexpr std::string_view other_flags = "aFHNPRUz";

/// `next` is the following word, which may be the value.
void take_option(std::string_view word, std::string_view next, ResultFields& fields) {
    const auto take = [&](const CommandOption& option, std::string_view attached) {
        fields[option.field] = option.value != nullptr ? option.value : lower_case(attached.empty() ? next : attached);
    };
    if (word.starts_with("--")) {
        const std::size_t end = std::min(word.find('='), word.size());
        const auto* option = std::ranges::find(command_options, word.substr(2, end - 2), &CommandOption::name);
        if (option != command_options.end()) take(*option, word.substr(std::min(end + 1, word.size())));
        return;
    }
    for (std::size_t i = 1; i < word.size(); ++i) {
        if (other_flags.find(word[i]) != absent) continue;
        const auto* option = std::ranges::find(command_options, word[i], &CommandOption::letter);
        if (option == command_options.end()) return;
        take(*option, word.substr(i + 1));
        if (option->value == nullptr) return;
    }
}

/// The length of the control sequence that starts `text`: a colour, a window's title or a choice of character set.
std::size_t escape_length(std::string_view text) {
    if (text.starts_with("\x1b]")) return std::min(text.find_first_of("\a\\"), text.size() - 1) + 1;
    const auto* last = std::ranges::find_if(text, [](unsigned char letter) { return std::isalpha(letter) != 0; });
    return std::min<std::size_t>(last - text.begin() + 1, text.size());
}

} // namespace

std::vector<std::string_view> words_of(std::string_view text) {
    std::vector<std::string_view> words;
    for (std::size_t at = text.find_first_not_of(' '), end = 0; at != absent; at = text.find_first_not_of(' ', end)) {
        end = text.find(' ', at);
        words.push_back(text.substr(at, end - at));
    }
    return words;
}

std::string printed_text(std::string_view line) {
    // Containers' logs and syslog write the third to fifth for a tab or a line end.
    constexpr std::array<std::string_view, 6> blanks{"\t", "\n", "\\t", "\\n", "#011", "\u00a0"};
    std::string printed;
    while (!line.empty()) {
        std::size_t taken = 1;
        if (line[0] == '\x1b') {
            taken = escape_length(line);
        } else if (std::string_view("\t\n\\#\xc2").find(line[0]) == absent) {
            printed += line[0];
        } else {
            const auto* blank = std::ranges::find_if(blanks, [line](auto text) { return line.starts_with(text); });
            printed += blank != blanks.end() ? ' ' : line[0];
            if (blank != blanks.end()) taken = blank->size();
        }
        line.remove_prefix(taken);
    }
    return printed;
}

std::string plain_text(std::string_view printed) {
    std::string plain = lower_case(printed);
    std::erase(plain, '"');
    std::ranges::replace(plain, '_', ' ');
    std::ranges::replace(plain, '|', ' ');
    return plain;
}

Found find_field(std::string_view plain, std::string_view key) {
    for (std::size_t at = plain.find(key); at != absent; at = plain.find(key, at + 1)) {
        const std::string_view rest = trim(plain.substr(at + key.size()));
        const bool starts_word = at == 0 || std::isalpha(static_cast<unsigned char>(plain[at - 1])) == 0;
        if (!starts_word || !rest.starts_with(':') || plain.substr(0, at).ends_with("recv ")) continue;
        std::string_view value = trim(rest.substr(1));
        value = value.substr(0, value.find_first_of(" ,[}"));
        if ((key == "mtu" || key == "max inline data") && value.ends_with('b')) value.remove_suffix(1);
        return {{{std::string(key), std::string(value)}}, at};
    }
    return {};
}

Found find_title(std::string_view plain) {
    if (plain.find(" test") == absent) return {};
    const std::vector<std::string_view> words = words_of(plain);
    for (std::size_t first = 0; first < words.size(); ++first) {
        // A logger's prefix, or JSON's key, may touch the title.
        const std::string_view verb = words[first].substr(words[first].find_last_of(":]>") + 1);
        if (!is_listed(verb, " write read send atomic ")) continue;
        Found title{{}, static_cast<std::size_t>(verb.data() - plain.data())};
        if (plain.substr(0, title.at).ends_with("rdma ")) title.at -= 5;
        std::size_t next = first + 1;
        for (; next < words.size(); ++next) {
            const std::string_view word = words[next];
            if (word == "bw" || word == "latency") {
                title.fields["test"] = std::string(verb) + (word == "bw" ? "_bw" : "_lat");
            } else if (word == "bidirectional") {
                title.fields["bidirectional"];
            } else if (is_listed(word, " imm multicast forwarding ")) {
                title.fields["skip"] = word == "imm" ? "immediate data" : word;
            } else if (!is_listed(word, " post list fetch cmp and add swap with ")) {
                break;
            }
        }
        if (next < words.size() && words[next].starts_with("test") && title.fields.contains("test")) return title;
    }
    return {};
}

Found find_settings(std::string_view plain) {
    Found settings;
    const auto add = [&settings](Found found) {
        settings.fields.merge(found.fields);
        settings.at = std::min(settings.at, found.at);
    };
    if (const std::size_t at = plain.find("test with events"); at != absent) add({{{"events", ""}}, at});
    constexpr std::string_view old_depth = "each qp will post up to "; // OFED 1.x
    if (const std::size_t at = plain.find(old_depth); at != absent) {
        const std::string_view rest = plain.substr(at + old_depth.size());
        add({{{"tx depth", std::string(rest.substr(0, rest.find(' ')))}}, at});
    }
    if (plain.find(':') == absent) return settings;
    for (const char* key : {"dual-port", "dual port"}) {
        const Found ports = find_field(plain, key);
        if (ports && ports.fields.at(key) == "on") add({{{"skip", "two ports"}}, ports.at});
    }
    for (const char* key : {"number of qps", "connection type", "tx depth", "rx depth", "cq moderation", "mtu",
                            "link type", "max inline data", "outstand reads", "post list"}) {
        add(find_field(plain, key));
    }
    return settings;
}

Found find_command(std::string_view printed) {
    const std::string lower = lower_case(printed);
    if (lower.find("ib_") == absent) return {};
    Found command;
    for (const std::string verb : {"write", "read", "send", "atomic"}) {
        for (const std::string& test : {verb + "_bw", verb + "_lat"}) {
            const std::size_t at = lower.rfind("ib_" + test);
            if (at != absent && (!command || at > command.at)) command = {{{"test", test}}, at};
        }
    }
    if (!command) return {};
    printed.remove_prefix(command.at);
    const std::vector<std::string_view> words = words_of(printed.substr(0, printed.find_first_of(";&|>'\"")));
    for (std::size_t i = 1; i < words.size() && !words[i].starts_with('#'); ++i) {
        if (words[i].starts_with('-')) take_option(words[i], i + 1 < words.size() ? words[i + 1] : "", command.fields);
    }
    return command;
}

void skip_if_servers(ResultFields& fields) {
    if (!fields.contains("test") || !fields.at("test").ends_with("_bw") || fields.contains("tx depth")) return;
    fields.try_emplace("skip", "a bandwidth test with no TX depth, as in a server's output; give the client's, or add "
                               "its line, like 'TX depth : 128', to the settings");
}

} // namespace rnicsim::perftest
