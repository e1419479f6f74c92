#include <rnicsim/studies/measurements.hpp>

#include <rnicsim/studies/measurement_table.hpp>
#include <rnicsim/studies/perftest_json.hpp>
#include <rnicsim/studies/perftest_log.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {

std::vector<Measurement> parse_measurements(std::string_view text, const std::string& name,
                                            std::vector<std::string>& notes) {
    if (trim(text).empty()) throw InputError(name + ": the file is empty");
    if (text.starts_with("PK\3\4"))
        throw InputError(name + ": this is a workbook or an archive; save the table as CSV");
    ResultList results(notes);
    std::string output(read_measurement_table(text, name, results));
    perftest::take_json_reports(output, name, results);
    perftest::read_log(output, name, results);
    return results.take(name);
}

} // namespace rnicsim
