#pragma once

#include <systemc>

#include <functional>
#include <string>

namespace rnicsim {

/// A signal of your own, for WaveOptions::signals. It must last until the waves are closed.
struct WaveSignal {
    /// For a bool, an integer, an enum, or one of SystemC's integers, bits and vectors, in which X and Z show as 0.
    /// Without a `name` it has its path, with underscores for the dots.
    template <typename T>
    WaveSignal(const sc_core::sc_signal_in_if<T>& signal, std::string name = {}) // NOLINT(google-explicit-constructor)
        : name(std::move(name)), bits(width_of(signal.read())), source(&signal),
          read([&signal] { return value_of(signal.read()); }) {}

    std::string name;
    unsigned bits; ///< at most 64
    const sc_core::sc_interface* source;
    std::function<std::uint64_t()> read;

private:
    template <typename T>
    static unsigned width_of(const T& value) {
        if constexpr (requires { value.length(); }) {
            return value.length();
        } else {
            return std::is_same_v<T, bool> || std::is_class_v<T> ? 1 : 8 * sizeof(T);
        }
    }

    template <typename T>
    static std::uint64_t value_of(const T& value) {
        if constexpr (std::is_base_of_v<sc_dt::sc_lv_base, T>) {
            std::uint64_t ones = 0;
            for (int bit = 0; bit < value.length(); ++bit)
                ones |= std::uint64_t{value.get_bit(bit) == sc_dt::Log_1} << bit;
            return ones;
        } else if constexpr (std::is_same_v<T, sc_dt::sc_logic>) {
            return value == sc_dt::SC_LOGIC_1 ? 1 : 0;
        } else if constexpr (std::is_class_v<T>) {
            return value.to_uint64();
        } else {
            static_assert(!std::is_floating_point_v<T>, "the waves hold bits, not real numbers");
            return static_cast<std::uint64_t>(value);
        }
    }
};

} // namespace rnicsim
