#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/delimited_table.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace rnicsim {
namespace {

using Row = DelimitedTable::Row;

constexpr std::string_view decimal_digits = "0123456789";

constexpr std::string_view row_label_advice =
    "if the first is a row label, as R and pandas write, give it the title 'id', or save without row labels";

bool is_whole_number(std::string_view cell) {
    return !cell.empty() && cell.find_first_not_of(decimal_digits) == std::string_view::npos;
}

bool has_digit(std::string_view cell) { return cell.find_first_of(decimal_digits) != std::string_view::npos; }

/// Like "12", "1.5" or "host3", and unlike prose, a date or a time of day.
bool ends_in_number(std::string_view cell) {
    return !cell.empty() && has_digit(cell.substr(cell.size() - 1)) && cell.find_first_of(" :-/") == cell.npos;
}

bool looks_like_data(const Row& row) { return std::ranges::count_if(row, ends_in_number) >= 2; }

/// Empty, a rule of dashes, or the fence of a Markdown block.
bool is_decoration(const Row& row) {
    const auto is_rule = [](const std::string& cell) { return cell.find_first_not_of("-=:+| ") == cell.npos; };
    return std::ranges::all_of(row, is_rule) || row[0].starts_with("```");
}

/// Where a cell between blanks stands on the screen.
struct CellSpan {
    std::size_t begin;
    std::size_t end;
    std::size_t gap; ///< the blanks and tabs before it
};

std::vector<CellSpan> cell_spans(std::string_view line) {
    constexpr std::size_t tab_width = 8;
    std::vector<CellSpan> spans;
    std::size_t position = 0;
    std::size_t gap = 0;
    bool quoted = false;
    for (const char letter : line) {
        if ((static_cast<unsigned char>(letter) & 0xc0U) == 0x80U) continue; // inside a letter of UTF-8
        const std::size_t begin = position;
        position += letter == '\t' ? tab_width - position % tab_width : 1;
        if (!quoted && (letter == ' ' || letter == '\t')) {
            ++gap;
            continue;
        }
        if (spans.empty() || gap != 0) spans.push_back({begin, position, gap});
        if (letter == '"') quoted = !quoted && spans.back().begin == begin;
        spans.back().end = position;
        gap = 0;
    }
    return spans;
}

struct Header {
    DelimitedRows rows; ///< which has just read it
    Row titles;
    int rank;
};

/// A commented line or one of words between blanks may be prose about the table, so any other header is preferred.
std::optional<Header> header_at(std::string_view text, std::size_t line, const DelimitedTable::Format& format) {
    constexpr std::size_t longest_header = 64 * 1024;
    for (const char separator : {',', ';', '\t', '|', ' '}) {
        Header header{{text, separator, line}, {}, separator == ' ' ? 0 : 2};
        Row& titles = header.titles;
        if (!DelimitedRows(text.substr(0, longest_header), separator).read(titles) || titles.empty()) continue;
        if (separator == ' ' && titles[0] == "#") titles.erase(titles.begin());
        if (!format.is_header(titles)) continue;
        Row next;
        header.rows.read(next);
        if (!trim(text.substr(0, text.find('\n'))).starts_with('#')) ++header.rank;
        if (separator != ' ' || std::ranges::all_of(titles, format.is_known)) return header;
        DelimitedRows below = header.rows;
        while (!below.at_end() && below.read(next) && (is_decoration(next) || next[0].starts_with('#'))) {
        }
        const bool has_label = header.rank != 0 && next.size() == titles.size() + 1 && is_whole_number(next[0]);
        if ((next.size() == titles.size() || has_label) && looks_like_data(next)) return header;
    }
    return std::nullopt;
}

/// "# format 1" or "# rnicsim measurements, format 1". Returns the number, or nothing.
std::string stated_format(std::string_view line) {
    std::vector<std::string> words = title_words(line, [](std::string_view) { return false; });
    const bool is_named = words.size() > 2 && words[0] == "rnicsim";
    if (is_named) words.erase(words.begin(), words.begin() + 2);
    const bool states = words.size() >= 2 && words[0] == "format" && (is_named || words.size() == 2);
    return states && has_digit(words[1]) ? words[1] : "";
}

} // namespace

std::optional<DelimitedTable> DelimitedTable::find(std::string_view text, const std::string& name,
                                                   const Format& format) {
    std::optional<Header> best;
    std::string_view above;
    std::string_view rest = text;
    for (std::size_t line = 1; line <= format.last_header_line && !rest.empty(); ++line) {
        const std::string_view whole_line = rest.substr(0, rest.find('\n'));
        if (const std::string version = stated_format(whole_line); !version.empty() && version != "1")
            throw InputError(fmt::format("{}:{}: this rnicsim reads format 1, not {}", name, line, in_quotes(version)));
        if (std::optional<Header> header = header_at(rest, line, format)) {
            if (!best || header->rank >= best->rank) {
                best = std::move(header);
                above = {text.data(), rest.data()};
            }
        } else if (best && !trim(whole_line).starts_with('#')) {
            Row row;
            DelimitedRows(whole_line, best->rows.separator()).read(row);
            if (std::ranges::any_of(row, ends_in_number)) break;
        }
        rest.remove_prefix(std::min(whole_line.size() + 1, rest.size()));
    }
    if (!best) return std::nullopt;
    DelimitedTable table(name, best->rows, std::move(best->titles), format);
    table.text_above_ = above;
    table.check_above_header();
    table.check_row_labels();
    return table;
}

DelimitedTable::DelimitedTable(std::string name, const DelimitedRows& rows, Row titles, const Format& format)
    : name_(std::move(name)), first_row_(rows), rows_(rows), titles_(std::move(titles)) {
    for (const std::string& title : titles_) known_.push_back(format.is_known(title));
}

/// Sorting a file can move its header down.
void DelimitedTable::check_above_header() const {
    DelimitedRows above(text_above_, rows_.separator());
    for (Row row; !above.at_end() && above.read(row);) {
        if (row.size() != titles_.size() || row[0].starts_with('#') || !looks_like_data(row)) continue;
        throw InputError(fmt::format("{}:{}: this row of data is above the header, which is in line {}", name_,
                                     above.line(), rows_.line()));
    }
}

/// R gives row labels no title, so rows whose last cell is empty seem to fit the header.
void DelimitedTable::check_row_labels() const {
    if (first_row_.width() > titles_.size()) return;
    DelimitedRows rows = first_row_;
    std::size_t first_line = 0;
    std::string last_label;
    for (Row row; !rows.at_end() && rows.read(row);) {
        if (is_decoration(row) || row[0].starts_with('#')) continue;
        if (rows.width() != titles_.size() + 1 || !is_whole_number(row[0])) return;
        const bool rises = row[0].size() != last_label.size() ? row[0].size() > last_label.size() : row[0] > last_label;
        const bool has_bare_number = std::any_of(row.begin() + 1, row.end(), [&rows](const std::string& cell) {
            return is_whole_number(cell) && rows.text().find('"' + cell + '"', 1) == std::string_view::npos;
        });
        if (!(rows.text().starts_with('"') && has_bare_number) && !(rows.separator() == '\t' && rises)) return;
        last_label = row[0];
        if (first_line == 0) first_line = rows.line();
    }
    if (first_line == 0) return;
    throw InputError(fmt::format("{}:{}: the row has {} fields and the header {}; {}; if not, remove any separator "
                                 "that ends a row",
                                 name_, first_line, titles_.size() + 1, titles_.size(), row_label_advice));
}

bool DelimitedTable::next() {
    while (!rows_.at_end()) {
        if (!rows_.read(row_)) refuse("a quotation starts here and never ends; remove the '\"', or close it");
        if (!is_data()) continue;
        check_quotes();
        check_shape();
        if (rows_.separator() == ' ') check_alignment();
        row_.resize(titles_.size());
        for (std::string& cell : row_) {
            if (cell.find('\n') != std::string::npos) cell = std::string(trim(cell));
        }
        return true;
    }
    return false;
}

bool DelimitedTable::is_data() {
    if (is_decoration(row_) || is_comment()) return false;
    drop_trailing_comment();
    return !row_.empty() && !std::ranges::equal(row_, titles_, {}, lower_case, lower_case);
}

bool DelimitedTable::is_comment() {
    const std::string& first = row_[0];
    const bool has_hash = first.starts_with('#');
    if (has_hash) {
        // A spreadsheet shows a failed formula as "#N/A" or "#REF!", and a number that does not fit as "####".
        const bool is_failure =
            first.size() > 1 && first.find_first_not_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?") == first.npos;
        if (is_failure && first != "#0" && std::ranges::any_of(row_, ends_in_number) && rows_.separator() != ' ')
            return false;
        const bool may_be_label = !known_[0] && first.size() > 1 && first[1] != ' ' && row_.size() <= titles_.size();
        if (!may_be_label || !std::any_of(row_.begin() + 1, row_.end(), ends_in_number)) return true;
        if (first_hash_line_ == 0) first_hash_line_ = rows_.line();
    } else {
        has_plain_row_ = true;
    }
    if (first_hash_line_ == 0 || !has_plain_row_) return false;
    throw InputError(fmt::format("{}:{}: the row starts with '#', unlike others, so it may be data or a comment; "
                                 "remove the '#', or put a blank after it",
                                 name_, first_hash_line_));
}

void DelimitedTable::drop_trailing_comment() {
    for (std::size_t i = 1; i < row_.size(); ++i) {
        if (i < known_.size() && !known_[i]) continue;
        const std::size_t at = row_[i] == "#" || row_[i].starts_with("# ") ? 0 : row_[i].find(" #");
        if (at == std::string::npos) continue;
        row_[i] = std::string(trim(std::string_view(row_[i]).substr(0, at)));
        row_.resize(row_[i].empty() ? i : i + 1);
    }
}

/// Two stray quotes, as in 19" rack, make one cell of all the rows between them.
void DelimitedTable::check_quotes() const {
    for (std::string cell : row_) {
        if (cell.find('\n') == std::string::npos) continue;
        std::ranges::replace(cell, '\n', rows_.separator());
        std::erase(cell, '"');
        Row swallowed;
        DelimitedRows(cell, rows_.separator()).read(swallowed);
        if (swallowed.size() > 2 && looks_like_data(swallowed))
            refuse("a quotation starts here and takes in the rows below; remove the '\"', or close it on this line");
    }
}

void DelimitedTable::check_shape() const {
    if (row_.size() > titles_.size()) {
        const bool may_have_label = row_.size() == titles_.size() + 1 && is_whole_number(row_[0]);
        refuse(fmt::format("the row has {} fields and the header {}{}{}", row_.size(), titles_.size(),
                           may_have_label ? "; " : "", may_have_label ? row_label_advice : ""));
    }
    if (is_listed(lower_case(row_[0]), " total totals total: grand total "))
        refuse("this is a row of totals; remove it, or put '# ' in front of it");
    if (std::ranges::none_of(row_, has_digit))
        refuse("the row has no numbers; a unit belongs in its column's title, and '# ' in front of a remark");
    // Cells that were lined up with several tabs slip into columns without titles.
    for (std::size_t i = 1; i < row_.size(); ++i) {
        if (!titles_[i].empty() || !has_digit(row_[i])) continue;
        for (std::size_t right = i + 1; right < titles_.size(); ++right) {
            if (known_[right] && (right >= row_.size() || row_[right].empty()))
                refuse(fmt::format("{} stands under no title, and {} is empty", in_quotes(row_[i]),
                                   in_quotes(titles_[right])));
        }
    }
}

/// Between blanks, an empty cell leaves only a wider gap, and the cells after it would move to the left.
void DelimitedTable::check_alignment() const {
    if (row_.size() == titles_.size() && !first_row_.text().starts_with("  ")) return;
    std::vector<CellSpan> titles = cell_spans(first_row_.text());
    if (trim(first_row_.text()).starts_with("# ")) titles.erase(titles.begin());
    const std::vector<CellSpan> cells = cell_spans(rows_.text());
    if (cells.size() < row_.size() || titles.size() < titles_.size() || row_.size() < 2) return;
    bool has_label = cells[0].end < titles[0].begin;
    bool reaches_right = false;
    bool reaches_left = false;
    bool has_even_gaps = true;
    for (std::size_t i = 0; i < row_.size(); ++i) {
        reaches_right = reaches_right || (i + 1 < titles.size() && cells[i].end > titles[i + 1].begin);
        if (i == 0) continue;
        has_label = has_label && cells[i].end == titles[i - 1].end;
        reaches_left = reaches_left || cells[i].begin < titles[i - 1].end;
        has_even_gaps = has_even_gaps && cells[i].gap == cells[1].gap;
    }
    if (has_label) refuse(fmt::format("the fields stand one place left of their titles; {}", row_label_advice));
    if (row_.size() == titles_.size() || (has_even_gaps && cells[1].gap == 1)) return;
    if (!reaches_right && (has_even_gaps || !reaches_left)) return;
    refuse(fmt::format("the row has {} fields and the header {}, and a gap may be an empty cell; fill it, or put "
                       "commas between the fields",
                       row_.size(), titles_.size()));
}

bool DelimitedTable::is_absent(std::size_t column) const {
    const std::string& text = row_[column];
    return text.empty() || text == "NA" || text == "<NA>" || text == "NaN";
}

std::string_view DelimitedTable::unit_in(std::size_t column) const {
    const std::string_view text = row_[column];
    return trim(text.substr(text.find_last_of("0123456789.") + 1));
}

std::string DelimitedTable::number(std::size_t column, bool whole) {
    const std::string& value = row_[column];
    if (!DecimalMark::is_in_doubt(value)) return DecimalMark::plain(value);
    if (!decimal_mark_) decimal_mark_ = learn_decimal_mark();
    const bool is_bare = value.find_first_not_of("+0123456789.,") == std::string::npos;
    const bool counts_bytes =
        is_listed(lower_case(trim(value.substr(value.find_last_of(decimal_digits) + 1))), " b bytes ");
    // Spreadsheets choose semicolons where the decimal mark is a comma.
    return decimal_mark_->settle(value, (whole && is_bare) || counts_bytes, rows_.separator() != ';');
}

DecimalMark DelimitedTable::learn_decimal_mark() const {
    DecimalMark mark;
    DelimitedRows rows = first_row_;
    for (Row row; !rows.at_end() && rows.read(row);) {
        if (row.empty() || (row[0].starts_with('#') && first_hash_line_ == 0)) continue;
        for (std::size_t i = 0; i < std::min(row.size(), known_.size()); ++i) {
            if (known_[i]) mark.learn_from(row[i]);
        }
    }
    return mark;
}

std::string DelimitedTable::place() const { return fmt::format("{}:{}", name_, rows_.line()); }

void DelimitedTable::refuse(std::string_view why) const { throw InputError(fmt::format("{}: {}", place(), why)); }

void DelimitedTable::in_column(std::size_t column, const std::function<void()>& action) const {
    try {
        action();
    } catch (const InputError& error) {
        refuse(fmt::format("column {}: {}", in_quotes(titles_[column]), error.what()));
    }
}

} // namespace rnicsim
