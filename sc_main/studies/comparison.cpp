#include <rnicsim/studies/comparison.hpp>

#include <rnicsim/observe/analysis/chart.hpp>

#include <cmath>

namespace rnicsim {
namespace {

double percent_error(const Measurement& row, double prediction) { return 100 * (prediction / row.value - 1); }

std::string toml_string(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        const bool special = letter == '"' || letter == '\\' || std::iscntrl(static_cast<unsigned char>(letter)) != 0;
        quoted += special ? fmt::format("\\u{:04x}", static_cast<int>(letter)) : std::string(1, letter);
    }
    return quoted + '"';
}

} // namespace

Table comparison_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions) {
    Table table{{{"test"}, {"bytes"}, {"metric"}, {"measured"}, {"model"}, {"error_percent", 1}}};
    for (std::size_t i = 0; i < measurements.size(); ++i) {
        const Measurement& row = measurements[i];
        const std::string metric = !row.options.latency ? "bw_avg_gbps"
                                   : row.is_average     ? "lat_avg_us"
                                                        : "lat_typical_us";
        table.rows.push_back({row.test, std::uint64_t{row.bytes()}, metric, row.value, predictions[i],
                              percent_error(row, predictions[i])});
    }
    return table;
}

Table error_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions) {
    Table table{
        {{"kind"}, {"points"}, {"median_error_percent", 2}, {"largest_error_percent", 1}, {"within_10_percent"}},
        {},
        "errors"};
    for (const bool latency : {true, false}) {
        std::vector<double> errors;
        for (std::size_t i = 0; i < measurements.size(); ++i) {
            if (measurements[i].options.latency == latency)
                errors.push_back(std::abs(percent_error(measurements[i], predictions[i])));
        }
        if (errors.empty()) continue;
        std::ranges::sort(errors);
        const std::uint64_t close = std::ranges::upper_bound(errors, 10.0) - errors.begin();
        table.rows.push_back({std::string(latency ? "latency" : "bandwidth"), std::uint64_t{errors.size()},
                              (errors[(errors.size() - 1) / 2] + errors[errors.size() / 2]) / 2, errors.back(), close});
    }
    return table;
}

std::string misfit(const std::vector<Measurement>& measurements, const std::vector<double>& predictions) {
    std::map<std::string, std::vector<double>> by_test;
    for (std::size_t i = 0; i < measurements.size(); ++i)
        by_test[measurements[i].test].push_back(std::abs(percent_error(measurements[i], predictions[i])));
    for (const auto& [test, errors] : by_test) {
        for (const auto& [percent, share] : {std::pair{25, 0.25}, {10, 0.5}}) {
            const auto off = std::ranges::count_if(errors, [limit = percent](double error) { return error > limit; });
            if (static_cast<double>(off) <= share * static_cast<double>(errors.size())) continue;
            return fmt::format("{} of the {} results of {} are more than {}% off", off, errors.size(), test, percent);
        }
    }
    return {};
}

std::string comparison_svg(const std::string& title, const std::vector<Measurement>& measurements,
                           const std::vector<double>& predictions) {
    std::map<std::string, Chart> by_test;
    for (std::size_t i = 0; i < measurements.size(); ++i) {
        const Measurement& row = measurements[i];
        const Chart empty{title.empty() ? row.test : title + ": " + row.test,
                          {"message size, bytes", Chart::Scale::bytes},
                          {row.options.latency ? "us" : "Gb/s", Chart::Scale::logarithmic},
                          {{.name = "model", .dots = false}, {.name = "measured", .line = false}}};
        Chart& chart = by_test.try_emplace(row.test, empty).first->second;
        chart.series[0].points.emplace_back(row.bytes(), predictions[i]);
        chart.series[1].points.emplace_back(row.bytes(), row.value);
    }
    // One point makes no curve; such tests are drawn only if there is nothing else.
    const auto is_curve = [](const auto& entry) { return entry.second.series[0].points.size() > 1; };
    const bool any_curve = std::ranges::any_of(by_test, is_curve);
    std::vector<Chart> charts;
    for (auto& entry : by_test) {
        if (any_curve && !is_curve(entry)) continue;
        Chart::Series& model = entry.second.series[0];
        std::ranges::sort(model.points);
        model.dots = !any_curve;
        charts.push_back(entry.second);
    }
    return charts_svg(charts);
}

Table parameter_verdicts(const std::vector<FittedParameter>& fitted) {
    constexpr std::array verdicts{"settled", "not settled", "at its bound"};
    Table table{{{"path"}, {"start"}, {"value"}, {"verdict"}}, {}, "parameters"};
    for (const FittedParameter& item : fitted)
        table.rows.push_back({item.path, item.start, item.value, std::string(verdicts.at(raw(item.verdict)))});
    return table;
}

std::string preset_text(const std::string& description, const Scenario& scenario,
                        const std::vector<std::string>& adopted, const std::vector<FittedParameter>& fitted) {
    constexpr std::array headings{"Measured: stated or implied by the results.", "Fitted, and settled by the results.",
                                  "Fitted, but not settled: other values would do about as well.",
                                  "Fitted, and held at a bound: the model may lack a mechanism that this system has.",
                                  "Assumed. Every parameter that is not named here is assumed to have its default."};
    std::array<std::string, headings.size()> sections;
    const auto defaults = Scenario().values();
    for (const auto& setting : scenario.values()) {
        const auto& [path, value] = setting;
        const auto fit = std::ranges::find(fitted, path, &FittedParameter::path);
        const std::size_t section = fit != fitted.end()                      ? 1 + raw(fit->verdict)
                                    : std::ranges::count(adopted, path) != 0 ? 0
                                                                             : 4;
        // The link is always named, so that --compare does not infer another.
        const bool is_link = path == "adapter.mac.rate" || path == "adapter.mac.framing" || path == "pcie.generation" ||
                             path == "pcie.lanes";
        if (section != 4 || is_link || std::ranges::count(defaults, setting) == 0)
            sections.at(section) += path + " = " + toml_string(value) + "\n";
    }
    std::string text = "# Made by rnicsim calibrate.\nformat = 1\n";
    if (!description.empty()) text += "description = " + toml_string(description) + "\n";
    for (std::size_t i = 0; i < sections.size(); ++i) {
        if (!sections.at(i).empty()) text += fmt::format("\n# {}\n{}", headings.at(i), sections.at(i));
    }
    return text;
}

} // namespace rnicsim
