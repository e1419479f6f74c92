#pragma once

#include <rnicsim/abi/mlx5_fields.hpp>
#include <rnicsim/device/hardware.hpp>
#include <rnicsim/device/refusal.hpp>

namespace rnicsim::interfaces::hca {

using device::refuse;
using device::require;
using mlx5::Field;

/// One command's input, and the room for its output, which comes zeroed.
class Message {
public:
    Message(ConstBytes input, Bytes output) : input(input), output(output) {}

    /// Both note a field that has a name for the log.
    template <typename T = std::uint32_t>
    T get(Field field) {
        const std::uint64_t value = mlx5::get(input, field);
        note(field, value, inputs_);
        return static_cast<T>(value);
    }
    void set(Field field, std::uint64_t value) {
        mlx5::set(output, field, value);
        note(field, value, outputs_);
    }

    /// Refuses an input that ends before them. Offsets are in bits here too.
    ConstBytes bytes_at(std::uint32_t offset, std::uint64_t size) const;
    void set_bytes(std::uint32_t offset, ConstBytes bytes) const;
    /// Refuses the command as asking for what is not offered, unless the field is 0.
    void require_zero(Field field, std::string_view what) const;

    /// As in "pd=0x1 log_size=0x8 -> cqn=0x3".
    std::string main_fields() const;

    const ConstBytes input;
    const Bytes output;
    std::optional<std::uint32_t> operand; ///< see CommandRow; empty if it could not be read
    /// A rule that the command broke though it was carried out, and how.
    std::optional<std::pair<std::string_view, std::string>> warning;

private:
    using Noted = std::vector<std::pair<std::string_view, std::uint64_t>>;
    static void note(Field field, std::uint64_t value, Noted& noted);

    Noted inputs_;
    Noted outputs_;
};

/// The buffer of one or two rings, as the engines want it.
struct QueueBuffer {
    device::PageList pages;
    std::uint32_t offset = 0; ///< within the first page
};

/// Reads the page addresses at the bit `list` of the input, for a buffer of `size` bytes. `log_page_size` counts from
/// 4 KiB, and `page_offset` is in 64ths of a page.
QueueBuffer queue_buffer(const Message& message, std::uint32_t list, std::uint32_t log_page_size,
                         std::uint32_t page_offset, std::uint64_t size);

} // namespace rnicsim::interfaces::hca
