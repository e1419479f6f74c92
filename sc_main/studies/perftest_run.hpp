#pragma once

#include <rnicsim/studies/result_list.hpp>

#include <span>

namespace rnicsim::perftest {

/// What a log shows of one test: its settings, then its table. Both ends may have written to the same terminal.
class Run {
public:
    /// `fields` come from the title or, if there is none, from the command line.
    explicit Run(ResultFields fields) : fields_(std::move(fields)) {}

    bool has_table() const { return !columns_.empty(); }
    /// `unstated` is what only the command line told.
    void add_title(const ResultFields& title, bool by_server, const ResultFields& unstated);
    void add_settings(const ResultFields& settings);
    /// `titles` is the line that starts with "#bytes". Throws InputError if they are not of this test.
    void start_table(std::string_view titles);
    void end_table() { table_ended_ = !rows_.empty(); }
    /// --report-both repeats the table for each direction.
    void ignore_further_rows() { ignores_rows_ = true; }
    /// False if the words are no row. With `strict`, they must be just as perftest prints them.
    bool add_row(std::span<const std::string_view> words, bool strict, std::size_t line);
    void report(const std::string& file, ResultList& results) const;

private:
    struct Row {
        ResultFields fields;
        std::size_t line;
    };

    bool is_servers_copy(const Row& row) const;

    ResultFields fields_;
    ResultFields title_;
    std::vector<std::string> columns_;
    std::vector<std::string> tail_columns_;
    std::vector<Row> rows_;
    unsigned ends_ = 0; ///< that have printed this title
    unsigned tables_ = 0;
    bool has_settings_ = false;
    bool by_server_ = false;
    bool displaced_another_ = false; ///< another test had printed its settings, and not yet its table
    bool table_ended_ = false;
    bool ignores_rows_ = false;
};

} // namespace rnicsim::perftest
