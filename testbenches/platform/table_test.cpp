#include <support/bench.hpp>

#include <rnicsim/support/table.hpp>
#include <rnicsim/support/text.hpp>

#include <nlohmann/json.hpp>

namespace rnicsim {
namespace {

TEST(Table, WritesTheValuesOfAStoredResultAsTheyWereWritten) {
    const std::string stored = read_text_file(STORED_FILES "/0.1.0/incast.json", MiB);
    const auto document = nlohmann::ordered_json::parse(stored);
    std::vector<Table> tables;
    for (const auto& item : document.items()) {
        if (!item.value().is_array()) continue;
        Table& table = tables.emplace_back(Table{.name = item.key()});
        for (const auto& field : item.value().front().items()) table.columns.push_back({field.key()});
        for (const auto& row : item.value()) {
            std::vector<Table::Cell>& cells = table.rows.emplace_back();
            for (const auto& value : row)
                cells.push_back(value.is_string() ? Table::Cell(value.get<std::string>()) : value.get<double>());
        }
    }
    EXPECT_EQ(format_tables(tables, OutputFormat::json), stored);
}

TEST(Table, JsonHasSixDecimalsEveryWholeNumberAndNullForWhatIsNoNumber) {
    const Table table{{{"a"}, {"b"}, {"c"}, {"d"}, {"e"}}, {{2.0 / 3, -4.0, UINT64_MAX, std::nan(""), {}}}};
    EXPECT_THAT(format_tables({table}, OutputFormat::json),
                testing::HasSubstr(R"({"a": 0.666667, "b": -4, "c": 18446744073709551615, "d": null, "e": null})"));
}

} // namespace
} // namespace rnicsim
