#include <rnicsim/studies/cross_validation.hpp>

#include <rnicsim/support/quantities.hpp>

#include <cmath>

namespace rnicsim {
namespace {

template <typename Test>
std::vector<Fold::Error> errors_without(Fitter& fitter, const std::vector<Measurement>& all, const Test& is_left_out) {
    Fitter::Rows known;
    std::array<bool, 2> is_known{}; // bandwidth, latency
    for (std::size_t row = 0; row < all.size(); ++row) {
        if (is_left_out(all[row])) continue;
        known.push_back(row);
        is_known.at(all[row].options.latency ? 1 : 0) = true;
    }
    Fitter::Rows others;
    for (std::size_t row = 0; row < all.size(); ++row) {
        if (is_left_out(all[row]) && all[row].bytes() <= largest_predicted &&
            is_known.at(all[row].options.latency ? 1 : 0))
            others.push_back(row);
    }
    if (others.empty()) return {};
    const std::vector<double> predictions = fitter.predict_from(known, others);
    std::vector<Fold::Error> errors;
    for (std::size_t i = 0; i < others.size(); ++i) {
        const Measurement& row = all[others[i]];
        errors.push_back({others[i], row.options.latency, row.percent_error(predictions[i])});
    }
    return errors;
}

} // namespace

std::vector<Fold> cross_validate(Fitter& fitter, const std::vector<Measurement>& measurements) {
    std::vector<Fold> folds;
    for (const auto& operation : {std::pair{Opcode::write, "WRITE"},
                                  {Opcode::read, "READ"},
                                  {Opcode::send, "SEND"},
                                  {Opcode::fetch_add, "atomic"}}) {
        const auto is_left_out = [&](const Measurement& row) { return row.options.opcode == operation.first; };
        folds.push_back({Fold::Kind::operations, operation.second, errors_without(fitter, measurements, is_left_out)});
    }
    for (std::uint32_t least = 0, most = 16; most <= largest_predicted; least = most + 1, most *= 16) {
        const auto is_left_out = [&](const Measurement& row) { return row.bytes() >= least && row.bytes() <= most; };
        const std::string name = least == 0 ? "up to " + format_size(most)
                                            : fmt::format("over {}, to {}", format_size(least - 1), format_size(most));
        folds.push_back({Fold::Kind::sizes, name, errors_without(fitter, measurements, is_left_out)});
    }
    std::erase_if(folds, [](const Fold& fold) { return fold.errors.empty(); });
    return folds;
}

std::optional<ErrorSummary> summary_of(std::span<const Fold> folds, Fold::Kind kind, std::optional<bool> latency) {
    std::vector<double> errors;
    for (const Fold& fold : folds) {
        if (fold.kind != kind) continue;
        for (const Fold::Error& error : fold.errors) {
            if (latency.value_or(error.latency) == error.latency) errors.push_back(std::abs(error.percent));
        }
    }
    if (errors.empty()) return std::nullopt;
    std::ranges::sort(errors);
    const std::size_t count = errors.size();
    return ErrorSummary{count, (errors[(count - 1) / 2] + errors[count / 2]) / 2,
                        errors[divide_rounding_up(9 * count, 10) - 1]};
}

} // namespace rnicsim
