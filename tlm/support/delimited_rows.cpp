#include <rnicsim/support/delimited_rows.hpp>
#include <rnicsim/support/text.hpp>

#include <csv.h>

#include <algorithm>

namespace rnicsim {
namespace {

/// One row on its way through libcsv.
class CsvRowParser {
public:
    CsvRowParser(char separator, DelimitedRows::Row& row) : row_(row), merges_separators_(separator == ' ') {
        csv_init(&parser_, CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
        csv_set_delim(&parser_, separator);
        // The library would take a separator after a closing quote for padding.
        if (separator == ' ' || separator == '\t') csv_set_space_func(&parser_, separator == ' ' ? is_tab : is_blank);
    }
    CsvRowParser(const CsvRowParser&) = delete;
    CsvRowParser& operator=(const CsvRowParser&) = delete;
    ~CsvRowParser() { csv_free(&parser_); }

    /// True if the line ends the row, and not only a line of a quoted cell.
    bool add_line(std::string_view line) {
        std::string blanks;
        if (merges_separators_) {
            std::ranges::replace_copy(line, std::back_inserter(blanks), '\t', ' ');
            line = blanks;
        }
        // The library grows its buffer by a fixed step, which for one long cell takes quadratic time.
        csv_set_blk_size(&parser_, csv_get_buffer_size(&parser_) + line.size() + 2);
        for (const std::string_view part : {line, std::string_view("\n")}) {
            if (csv_parse(&parser_, part.data(), part.size(), add_cell, end_row, this) != part.size())
                throw std::bad_alloc();
        }
        return ended_;
    }
    void finish() { csv_fini(&parser_, add_cell, end_row, this); }

private:
    /// More than a spreadsheet has. The rest of such a row is dropped, and no header is as wide.
    static constexpr std::size_t most_cells = 20'000;

    static int is_blank(unsigned char letter) { return letter == ' ' ? 1 : 0; }
    static int is_tab(unsigned char letter) { return letter == '\t' ? 1 : 0; }
    static void end_row(int /*terminator*/, void* self) { static_cast<CsvRowParser*>(self)->ended_ = true; }
    static void add_cell(void* text, std::size_t size, void* data) {
        const auto& self = *static_cast<CsvRowParser*>(data);
        if ((text == nullptr && self.merges_separators_) || self.row_.size() == most_cells) return;
        const std::string_view cell(static_cast<const char*>(text), size);
        self.row_.emplace_back(cell.find('\n') == std::string_view::npos ? trim(cell) : cell);
    }

    csv_parser parser_{};
    DelimitedRows::Row& row_;
    const bool merges_separators_;
    bool ended_ = false;
};

} // namespace

std::string_view DelimitedRows::take_line() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++next_line_;
    return line;
}

bool DelimitedRows::read(Row& row) {
    row.clear();
    line_ = next_line_;
    CsvRowParser parser(separator_, row);
    text_ = take_line();
    bool ended = parser.add_line(text_);
    if (!ended && trim(text_).starts_with('#')) {
        parser.finish();
        ended = true;
    }
    while (!ended && !at_end()) ended = parser.add_line(take_line());
    width_ = row.size() + (separator_ == ' ' && text_.ends_with(' ') ? 1 : 0);
    while (!row.empty() && row.back().empty()) row.pop_back();
    return ended;
}

} // namespace rnicsim
