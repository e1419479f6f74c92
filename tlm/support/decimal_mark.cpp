#include <rnicsim/support/decimal_mark.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace rnicsim {
namespace {

constexpr std::string_view number_marks = ".,";

std::string_view leading_number(std::string_view value) {
    return value.substr(0, value.find_first_not_of("+0123456789.,"));
}

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// Like "1,234,567": a short first group that does not start with 0, then groups of three.
bool is_grouped_by(std::string_view digits, char mark) {
    if (digits.starts_with('+')) digits.remove_prefix(1);
    const std::size_t first = digits.find_first_of(number_marks);
    if (first == 0 || first > 3 || digits[0] == '0' || (digits.size() - first) % 4 != 0) return false;
    for (std::size_t at = first; at < digits.size(); ++at) {
        const bool is_mark = number_marks.find(digits[at]) != std::string_view::npos;
        if ((at - first) % 4 == 0 ? digits[at] != mark : is_mark) return false;
    }
    return true;
}

/// The decimal mark that a number in no doubt shows or implies. 0 if it has no marks, or is malformed.
char decimal_mark_of(std::string_view number) {
    const std::size_t last = number.find_last_of(number_marks);
    if (last == std::string_view::npos) return 0;
    const char mark = number[last];
    if (number.find_first_of(number_marks) == last) return mark;
    if (is_grouped_by(number, mark)) return other_mark(mark);
    return is_grouped_by(number.substr(0, last), other_mark(mark)) ? mark : 0;
}

std::string with_decimal_point(std::string_view value, char decimal_mark) {
    const std::string_view typed = leading_number(value);
    std::string number(typed);
    std::erase(number, other_mark(decimal_mark));
    std::ranges::replace(number, ',', '.');
    if (number.ends_with(".000")) number.resize(number.size() - 2); // or the next reader would doubt it again
    return number.append(value.substr(typed.size()));
}

} // namespace

bool DecimalMark::is_in_doubt(std::string_view value) {
    const std::string_view number = leading_number(value);
    const std::size_t at = number.find_first_of(number_marks);
    const bool has_exponent = value.size() > number.size() && (value[number.size()] | 0x20) == 'e';
    return at != std::string_view::npos && at + 4 == number.size() && is_grouped_by(number, number[at]) &&
           !has_exponent;
}

std::string DecimalMark::plain(std::string_view value) {
    const char mark = decimal_mark_of(leading_number(value));
    return mark == 0 ? std::string(value) : with_decimal_point(value, mark);
}

void DecimalMark::learn_from(std::string_view value) {
    const std::string_view number = leading_number(value);
    const char mark = is_in_doubt(value) ? '\0' : decimal_mark_of(number);
    if (mark == 0) return;
    (mark == '.' ? point_ : comma_) = true;
    three_decimals_ = three_decimals_ || (number.size() > 3 && number[number.size() - 4] == mark);
}

std::string DecimalMark::settle(std::string_view value, bool whole, bool point_is_usual) const {
    const std::string_view number = leading_number(value);
    const char mark = number[number.size() - 4];
    const bool is_decimal = mark == '.' ? point_ : comma_;
    const bool groups = mark == '.' ? comma_ : point_;
    if (groups && !is_decimal) return with_decimal_point(value, other_mark(mark));
    // A count has three decimals only where every number was given them.
    if (is_decimal && !groups && (!whole || three_decimals_)) return with_decimal_point(value, mark);
    if (!groups && !is_decimal && (whole ? mark == ',' : mark == '.' && point_is_usual))
        return with_decimal_point(value, '.');
    const std::string_view unit = value.substr(number.size());
    const std::string decimal = with_decimal_point(number, mark);
    throw InputError(fmt::format("{} is ambiguous, as the '{}' may group thousands: write {}{} or {}{}",
                                 in_quotes(value), mark, with_decimal_point(number, other_mark(mark)), unit,
                                 number.ends_with("000") ? number.substr(0, number.size() - 4) : decimal + '0', unit));
}

} // namespace rnicsim
