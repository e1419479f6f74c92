#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/run_files.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/format.h>
#include <fnmatch.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <numeric>

namespace rnicsim {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j < row.size(); ++j) {
            const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

std::string canonical_choice(std::string_view text) {
    std::string result = lower_case(trim(text));
    std::replace(result.begin(), result.end(), '_', '-');
    std::replace(result.begin(), result.end(), ' ', '-');
    return result;
}

/// Without NULs either, which fixed-width exports and terminal recorders pad with.
std::string with_unix_line_ends(std::string_view text) {
    std::string result;
    result.reserve(text.size());
    char previous = 0;
    for (const char letter : text) {
        if (letter == 0) continue;
        if (letter != '\n' || previous != '\r') result += letter == '\r' ? '\n' : letter;
        previous = letter;
    }
    return result;
}

} // namespace

std::string_view trim(std::string_view text) {
    constexpr std::array<std::string_view, 5> blanks{" ", "\t", "\n", "\r", "\u00a0"};
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view blank : blanks) {
            if (text.starts_with(blank)) text.remove_prefix(blank.size());
            if (text.ends_with(blank)) text.remove_suffix(blank.size());
        }
    }
    return text;
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
    return result;
}

std::string in_quotes(std::string_view text) {
    constexpr std::size_t longest = 80;
    std::string result(text.substr(0, longest));
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
    std::replace_if(result.begin(), result.end(), is_control, '?');
    const bool undecoded = result.find("\ufffd") != std::string::npos;
    return "'" + result + (text.size() > longest ? "...'" : "'") + (undecoded ? " (save the file as UTF-8)" : "");
}

std::string_view nearest_name(std::string_view text, std::span<const std::string_view> names) {
    const std::string typed = lower_case(text.substr(0, 200));
    std::string_view nearest;
    std::size_t least = SIZE_MAX;
    for (const std::string_view name : names) {
        for (std::size_t start = 0, skipped = 0; skipped == 0 || start != 0; start = name.find('.', start) + 1) {
            const std::string part = lower_case(name.substr(start));
            std::size_t edits = edit_distance(typed, part);
            if (typed.size() > 2 && part.starts_with(typed)) edits = std::min<std::size_t>(edits, 2); // an abbreviation
            const std::size_t cost = 2 * edits + (skipped++ > 0 ? 1 : 0);
            if (cost < least) nearest = name;
            least = std::min(least, cost);
        }
    }
    return nearest;
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices) {
    const std::string typed = canonical_choice(text);
    for (std::size_t i = 0; i < choices.size(); ++i) {
        if (canonical_choice(choices[i]) == typed) return i;
    }
    throw InputError(fmt::format("{} is not one of {}; did you mean '{}'?", in_quotes(text), fmt::join(choices, ", "),
                                 nearest_name(text, choices)));
}

bool name_matches(std::string_view pattern, std::string_view name) {
    return fnmatch(fmt::format("*.{}.*", pattern).c_str(), fmt::format(".{}.", name).c_str(), 0) == 0;
}

std::string read_text_file(const std::string& path, std::size_t size_limit) {
    note_input(path);
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
    std::string bytes;
    std::array<char, 16 * KiB> block{};
    while (file && bytes.size() <= size_limit) {
        const std::size_t got = std::fread(block.data(), 1, block.size(), file.get());
        if (got == 0) break;
        bytes.append(block.data(), got);
    }
    if (!file || std::ferror(file.get()) != 0) throw InputError(fmt::format("{}: {}", path, std::strerror(errno)));
    if (bytes.size() > size_limit) {
        throw InputError(fmt::format("{}: the file is larger than the limit of {}", path, format_size(size_limit)));
    }
    const auto size = static_cast<std::int32_t>(bytes.size());
    UErrorCode status = U_ZERO_ERROR;
    std::string text;
    icu::UnicodeString(bytes.data(), size, ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status))
        .findAndReplace(u"\ufeff", u"") // files that were joined have one each
        .toUTF8String(text);
    return with_unix_line_ends(text);
}

} // namespace rnicsim
