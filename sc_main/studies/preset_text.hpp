/// What a calibration writes.
#pragma once

#include <rnicsim/studies/cross_validation.hpp>

namespace rnicsim {

PresetRecord record_of(const std::vector<Measurement>& measurements, std::span<const Fold> folds);

/// A preset of all that differs from the defaults, which says where each value came from.
std::string preset_text(const std::string& description, const Scenario& scenario,
                        const std::vector<std::string>& adopted, const std::vector<FittedParameter>& fitted,
                        const PresetRecord& record);

} // namespace rnicsim
