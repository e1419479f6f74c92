/// How far a fit can be trusted: parts of the measurements are left out of it in turn, and predicted.
#pragma once

#include <rnicsim/scenario/preset_record.hpp>
#include <rnicsim/studies/fit.hpp>

#include <map>

namespace rnicsim {

/// One part that was left out.
struct Fold {
    enum class Kind : std::uint8_t { operation, sizes };
    Kind kind;
    std::string name; ///< "READ", or "up to 16 B"
    /// In percent, by the measurement's place. Larger messages only show the link's rate, so they are not predicted.
    /// Nor is a latency if none stayed in the fit, or a bandwidth likewise.
    std::map<std::size_t, double> errors;
};

inline constexpr std::uint32_t largest_predicted = 64 * KiB;

/// Leaves out each operation, and each band of four octaves of sizes. Gives those folds that predict something.
std::vector<Fold> cross_validate(Fitter& fitter, const std::vector<Measurement>& measurements);

/// Of the errors of all folds of a kind; nothing if there is none.
std::optional<ErrorSummary> summary_of(std::span<const Fold> folds, Fold::Kind kind);

} // namespace rnicsim
