#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

/// Cuts text into rows of cells, with libcsv. A copy goes on from the same place.
class DelimitedRows {
public:
    using Row = std::vector<std::string>;

    /// A blank as the separator stands for any run of blanks and tabs.
    DelimitedRows(std::string_view text, char separator, std::size_t first_line = 1)
        : rest_(text), separator_(separator), line_(first_line), next_line_(first_line) {}

    bool at_end() const { return rest_.empty(); }
    char separator() const { return separator_; }
    /// Where the last row began.
    std::size_t line() const { return line_; }
    /// The first line of the last row.
    std::string_view text() const { return text_; }
    /// How many cells the last row had, with the empty ones at its end.
    std::size_t width() const { return width_; }

    /// Cells of one line are trimmed, and empty ones at the end are dropped. A row that starts with '#' ends with its
    /// line, whatever quotes it has. False if a quotation never ends.
    bool read(Row& row);

private:
    std::string_view take_line();

    std::string_view rest_;
    std::string_view text_;
    std::size_t width_ = 0;
    char separator_;
    std::size_t line_;
    std::size_t next_line_;
};

} // namespace rnicsim
