/// How far a fit can be trusted: parts of the measurements are left out of it in turn, and predicted.
#pragma once

#include <rnicsim/scenario/preset_record.hpp>
#include <rnicsim/studies/fit.hpp>

namespace rnicsim {

/// One part that was left out.
struct Fold {
    using Kind = PresetRecord::LeftOut;
    struct Error {
        std::size_t row; ///< the measurement's place
        bool latency;
        double percent;
    };

    Kind kind;
    std::string name; ///< "READ", or "up to 16 B"
    /// Messages beyond 64 KiB only show the link's rate, so they are not predicted.
    /// Nor is a latency if none stayed in the fit, or a bandwidth likewise.
    std::vector<Error> errors;
};

inline constexpr std::uint32_t largest_predicted = 64 * KiB;

/// Leaves out each operation, and each band of four octaves of sizes. Gives those folds that predict something.
std::vector<Fold> cross_validate(Fitter& fitter, const std::vector<Measurement>& measurements);

/// Of the errors of all folds of a kind: the latencies, the bandwidths, or both. Nothing if there is none.
std::optional<ErrorSummary> summary_of(std::span<const Fold> folds, Fold::Kind kind, std::optional<bool> latency = {});

} // namespace rnicsim
