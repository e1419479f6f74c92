#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/text.hpp>

#include <algorithm>

namespace rnicsim {
namespace {

constexpr std::size_t longest_joined_words = 40;

/// Appends the known words that make up `text`, taking the longest first. Appends nothing if there are none such.
bool part_words(std::string_view text, const std::function<bool(std::string_view)>& is_known,
                std::vector<std::string>& words) {
    // A single letter is no word here, or "times" would be a time in seconds.
    std::vector<std::size_t> word_end(text.size() + 1);
    word_end.back() = text.size();
    for (std::size_t start = text.size(); start-- > 0;) {
        for (std::size_t end = text.size(); end > start + 1 && word_end[start] == 0; --end) {
            if (word_end[end] != 0 && is_known(text.substr(start, end - start))) word_end[start] = end;
        }
    }
    if (word_end[0] == 0) return false;
    for (std::size_t at = 0; at < text.size(); at = word_end[at])
        words.emplace_back(text.substr(at, word_end[at] - at));
    return true;
}

} // namespace

bool is_listed(std::string_view word, std::string_view list) {
    for (std::size_t at = 0; !word.empty() && (at = list.find(word, at + 1)) != std::string_view::npos;) {
        if (list[at - 1] == ' ' && list.substr(at + word.size()).starts_with(' ')) return true;
    }
    return false;
}

std::vector<std::string> title_words(std::string_view title, const std::function<bool(std::string_view)>& is_known) {
    constexpr std::string_view separators = " \t\n_-.,:;()[]{}<>/#*'\"";
    std::string text = lower_case(title);
    for (const std::string_view wide : {"\u00a0", "\uff08", "\uff09"}) {
        for (std::size_t at = 0; (at = text.find(wide, at)) != std::string::npos;)
            text.replace(at, wide.size(), wide.size(), ' ');
    }
    std::vector<std::string> words;
    for (std::size_t at = text.find_first_not_of(separators), end = 0; at != std::string::npos;
         at = text.find_first_not_of(separators, end)) {
        end = text.find_first_of(separators, at);
        const std::string word = text.substr(at, end - at);
        if (word.size() > longest_joined_words || !part_words(word, is_known, words)) words.push_back(word);
    }
    return words;
}

bool is_label_title(std::string_view title) {
    const auto is_label = [](std::string_view word) {
        return is_listed(word, " id idx index no nr number row line seq unnamed name label tag note notes comment "
                               "comments remark remarks description job group tenant app user run rack ");
    };
    const auto is_filler = [](std::string_view word) { return is_listed(word, " flow "); };
    const auto words = title_words(title, [&](std::string_view word) { return is_label(word) || is_filler(word); });
    return std::ranges::any_of(words, is_label) || std::ranges::all_of(words, is_filler);
}

} // namespace rnicsim
