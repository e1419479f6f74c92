/// Quantities in the spellings that people type. Each parser throws InputError, and reads what its formatter writes.
#pragma once

#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/time.hpp>

#include <string>
#include <string_view>

namespace rnicsim {

/// "250ns", "1.5 µs", "2 msec". A number other than 0 needs a unit, unless `default_unit` gives one.
Duration parse_duration(std::string_view text, std::string_view default_unit = {});
/// "100 Gb/s", "100G", "25gbps", "12.5 GB/s". A capital B means bytes.
BitRate parse_bit_rate(std::string_view text);
/// "4096", "4KiB", "4k", "1.5 MB". Every prefix is a power of 1024.
std::uint64_t parse_size(std::string_view text, std::string_view default_unit = {});
/// "1000", "1,000", "1e6", "0x1f".
std::uint64_t parse_integer(std::string_view text);
/// "0.01", "1e-3", "1%".
double parse_real(std::string_view text);
/// "true", "on", "yes", "1" and their opposites.
bool parse_boolean(std::string_view text);

std::string format_duration(Duration duration);
std::string format_bit_rate(BitRate rate);
std::string format_size(std::uint64_t bytes);

} // namespace rnicsim
