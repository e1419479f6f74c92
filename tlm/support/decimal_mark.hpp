#pragma once

#include <string>
#include <string_view>

namespace rnicsim {

/// Whether a file writes 1,234.5 or 1.234,5. Numbers that leave no doubt settle what one such as "1.500" means.
class DecimalMark {
public:
    /// Whether the value starts with a number whose only mark could be either a decimal one or a thousands one.
    static bool is_in_doubt(std::string_view value);
    /// A value that is in no doubt, with a decimal point and without thousands marks.
    static std::string plain(std::string_view value);

    void learn_from(std::string_view value);
    /// Like plain(), for a value in doubt. `whole` says that it cannot have a fraction; `point_is_usual`, that a file
    /// of this kind has decimal points unless it shows otherwise. Throws InputError if the doubt remains.
    std::string settle(std::string_view value, bool whole, bool point_is_usual) const;

private:
    bool point_ = false;
    bool comma_ = false;
    bool three_decimals_ = false;
};

} // namespace rnicsim
