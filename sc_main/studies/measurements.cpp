#include <rnicsim/platform/studies/measurements.hpp>

#include <rnicsim/platform/studies/measurement_table.hpp>
#include <rnicsim/platform/studies/perftest_json.hpp>
#include <rnicsim/platform/studies/perftest_log.hpp>

namespace rnicsim {

std::vector<Measurement> parse_measurements(std::string_view text, const std::string& name,
                                            std::vector<std::string>& notes) {
    ResultList results(notes);
    std::string output(read_measurement_table(text, name, results));
    perftest::take_json_reports(output, name, results);
    perftest::read_log(output, name, results);
    return results.take(name);
}

} // namespace rnicsim
