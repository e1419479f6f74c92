/// The parts of perftest's output that say which test ran, and how.
#pragma once

#include <rnicsim/studies/result_list.hpp>

namespace rnicsim::perftest {

/// Fields, and where in the line the text that gave them begins. What comes before is a logger's.
struct Found {
    ResultFields fields;
    std::size_t at = std::string_view::npos;

    explicit operator bool() const { return at != std::string_view::npos; }
};

std::vector<std::string_view> words_of(std::string_view text);

/// Without a terminal's control sequences, and with blanks for tabs, escaped ones too.
std::string printed_text(std::string_view line);
/// Printed text in lower case, without quotes, and with blanks for underscores, so that JSON reads like a log.
std::string plain_text(std::string_view printed);

/// The word after "key :" in plain text.
Found find_field(std::string_view plain, std::string_view key);
/// A title such as "RDMA_Write Bidirectional BW Test", in plain text.
Found find_title(std::string_view plain);
/// The settings that follow the title, in plain text.
Found find_settings(std::string_view plain);
/// A command such as "ib_write_bw -q 4 peer", in printed text.
Found find_command(std::string_view printed);

/// Marks a bandwidth test whose settings are those that a server prints, which lack the client's TX depth.
void skip_if_servers(ResultFields& fields);

} // namespace rnicsim::perftest
