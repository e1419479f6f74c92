#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/interfaces/mlx5/control/message.hpp>

namespace rnicsim::interfaces::hca {

ConstBytes Message::bytes_at(std::uint32_t offset, std::uint64_t size) const {
    require(offset / 8 <= input.size() && size <= input.size() - offset / 8, "command-input-length",
            "the input has {} bytes, but its fields call for {}", input.size(), offset / 8 + size);
    return input.subspan(offset / 8, size);
}

void Message::set_bytes(std::uint32_t offset, ConstBytes bytes) const {
    if (offset / 8 >= output.size()) return;
    std::copy_n(bytes.begin(), std::min(bytes.size(), output.size() - offset / 8), output.begin() + offset / 8);
}

void Message::require_zero(Field field, std::string_view what) const {
    require(mlx5::get(input, field) == 0, "feature-not-offered", "this adapter does not offer {}", what);
}

void Message::note(Field field, std::uint64_t value, Noted& noted) {
    if (field.name.empty() || std::ranges::count(noted, field.name, &Noted::value_type::first) != 0) return;
    noted.emplace_back(field.name, value);
}

std::string Message::main_fields() const {
    std::string text;
    for (const auto& [name, value] : inputs_) text += fmt::format(" {}={:#x}", name, value);
    if (!outputs_.empty()) text += " ->";
    for (const auto& [name, value] : outputs_) text += fmt::format(" {}={:#x}", name, value);
    return text.empty() ? text : text.substr(1);
}

QueueBuffer queue_buffer(const Message& message, std::uint32_t list, std::uint32_t log_page_size,
                         std::uint32_t page_offset, std::uint64_t size) {
    constexpr std::uint64_t largest_buffer = 512 * MiB;
    require(size <= largest_buffer, "size-limit", "the queue takes {} bytes; the most is {}", size, largest_buffer);
    if (size == 0) return {};
    const std::uint64_t large_page = page_size << (log_page_size & 0x1f);
    const std::uint64_t start = large_page / 64 * (page_offset & 0x3f);
    const ConstBytes entries =
        message.bytes_at(list, divide_rounding_up(start + size, large_page) * sizeof(mlx5::Big64));
    QueueBuffer buffer{.offset = static_cast<std::uint32_t>(start % page_size)};
    for (std::uint64_t at = start - buffer.offset; at < start + size; at += page_size) {
        const std::uint64_t index = at / large_page;
        const std::uint64_t page = load<mlx5::Big64>(&entries[index * sizeof(mlx5::Big64)]);
        require(page != 0 && page % page_size == 0, "page-directory",
                "entry {} of the page list is {:#x}, which is no page's address", index, page);
        buffer.pages.push_back(BusAddress{page + at % large_page});
    }
    return buffer;
}

} // namespace rnicsim::interfaces::hca
