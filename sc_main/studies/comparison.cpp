#include <rnicsim/studies/comparison.hpp>

#include <rnicsim/observe/analysis/chart.hpp>

#include <cmath>

namespace rnicsim {

Table comparison_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions) {
    Table table{{{"test"}, {"bytes"}, {"metric"}, {"measured"}, {"model"}, {"error_percent", 1}}};
    for (std::size_t i = 0; i < measurements.size(); ++i) {
        const Measurement& row = measurements[i];
        const std::string metric = !row.options.latency ? "bw_avg_gbps"
                                   : row.is_average     ? "lat_avg_us"
                                                        : "lat_typical_us";
        table.rows.push_back({row.test, std::uint64_t{row.bytes()}, metric, row.value, predictions[i],
                              row.percent_error(predictions[i])});
    }
    return table;
}

void add_prediction_errors(Table& results, std::span<const Fold> folds) {
    const std::size_t first = results.columns.size();
    results.columns.insert(results.columns.end(), {{"without_operation_percent", 1}, {"without_sizes_percent", 1}});
    for (std::vector<Table::Cell>& row : results.rows) row.resize(results.columns.size());
    for (const Fold& fold : folds) {
        for (const Fold::Error& error : fold.errors)
            results.rows.at(error.row).at(first + raw(fold.kind)) = error.percent;
    }
}

Table expected_error_table(std::span<const Fold> folds) {
    Table table{{{"left_out"}, {"kind"}, {"points"}, {"median_error_percent", 1}, {"p90_error_percent", 1}},
                {},
                "expected_error"};
    const auto add = [&table](const std::string& name, const std::string& kind,
                              const std::optional<ErrorSummary>& error) {
        std::vector<Table::Cell>& row = table.rows.emplace_back();
        row = {name, kind, std::uint64_t{error ? error->points : 0}};
        if (error) row.insert(row.end(), {error->median, error->p90});
        row.resize(table.columns.size());
    };
    for (const Fold& fold : folds) add(fold.name, "both", summary_of({&fold, 1}, fold.kind));
    for (const auto& [name, kind] :
         {std::pair{"any operation", Fold::Kind::operations}, {"any sizes", Fold::Kind::sizes}}) {
        add(name, "latency", summary_of(folds, kind, true));
        add(name, "bandwidth", summary_of(folds, kind, false));
        add(name, "both", summary_of(folds, kind));
    }
    return table;
}

Table tail_table(const std::vector<Measurement>& tails, const std::vector<NoisyLatency>& model) {
    Table table{{{"test"}, {"bytes"}, {"metric"}, {"measured"}, {"model"}, {"error_percent", 1}}, {}, "tails"};
    for (const auto& [metric, percentile] : {std::pair{"lat_p99_us", &Tail::p99}, {"lat_p999_us", &Tail::p999}}) {
        for (std::size_t i = 0; i < tails.size(); ++i) {
            const std::optional<double> measured = tails[i].tail.*percentile;
            const double predicted = (model[i].tail.*percentile).value_or(0);
            if (!measured) continue;
            table.rows.push_back({tails[i].test, std::uint64_t{tails[i].bytes()}, std::string(metric), *measured,
                                  predicted, 100 * (predicted / *measured - 1)});
        }
    }
    return table;
}

Table limit_table(const Plateau& plateau, const Scenario& scenario) {
    constexpr std::array parameters{"adapter.mac.rate", "pcie.generation, pcie.lanes", "memory.bandwidth"};
    const std::string limit = plateau.limit == Plateau::Limit::link ? "the link" : "the host or PCIe, not the link";
    return {{{"plateau_gbps", 1}, {"link_gbps", 1}, {"limit"}, {"modelled_by"}},
            {{plateau.gigabits, scenario.every_host.node.adapter.mac.rate.bits_per_second / 1e9, limit,
              std::string(parameters.at(raw(plateau.limit)))}},
            "limit"};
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
                errors.push_back(std::abs(measurements[i].percent_error(predictions[i])));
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
        by_test[measurements[i].test].push_back(std::abs(measurements[i].percent_error(predictions[i])));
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

} // namespace rnicsim
