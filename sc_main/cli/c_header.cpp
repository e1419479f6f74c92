#include "c_header.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace rnicsim::cli {
namespace {

/// "command::CreateQp" gives "rnicsim_create_qp".
std::string c_struct_name(std::string_view cxx_name) {
    std::string name = "rnicsim";
    for (const unsigned char letter : cxx_name.substr(cxx_name.rfind(':') + 1)) {
        if (std::isupper(letter) != 0) name += '_';
        name += static_cast<char>(std::tolower(letter));
    }
    return name;
}

std::string c_macro_name(std::string_view prefix, std::string_view cxx_name) {
    std::string name = fmt::format("RNICSIM_{}{}", prefix, cxx_name.substr(cxx_name.rfind(':') + 1));
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return name;
}

} // namespace

void CHeader::add_comment(std::string_view comment) { text_ += fmt::format("\n/* {} */\n", comment); }

void CHeader::add_constants(std::string_view prefix, Radix radix, std::span<const Constant> constants) {
    for (const auto& [name, value] : constants) {
        text_ += fmt::format("#define {:<47} {}u\n", c_macro_name(prefix, name),
                             radix == Radix::decimal ? fmt::format("{}", value) : fmt::format("{:#x}", value));
    }
}

void CHeader::declare_struct(std::type_index type, std::string_view cxx_name, std::size_t size,
                             std::span<const Field> fields) {
    const std::string& name = struct_names_[type] = c_struct_name(cxx_name);
    // Padding is spelled out, so that a compiler with other rules of alignment gives the same offsets.
    std::size_t end = 0;
    const auto pad_to = [&](std::size_t offset) {
        if (offset > end) text_ += fmt::format("    uint8_t padding_{}[{}];\n", end, offset - end);
    };

    if (!text_.ends_with("*/\n")) text_ += '\n';
    text_ += fmt::format("struct {} {{\n", name);
    for (const Field& field : fields) {
        pad_to(field.offset);
        const std::string element = field.is_integer ? fmt::format("uint{}_t", 8 * field.element_size)
                                                     : "struct " + struct_names_.at(field.type);
        const std::string extent = field.elements == 0 ? "" : fmt::format("[{}]", field.elements);
        text_ +=
            fmt::format("    {:<55} /* at {} */\n", fmt::format("{} {}{};", element, field.name, extent), field.offset);
        end = field.offset + field.element_size * std::max<std::size_t>(field.elements, 1);
    }
    pad_to(size);
    text_ += fmt::format("}};\ntypedef char {0}_size_check[sizeof(struct {0}) == {1} ? 1 : -1];\n", name, size);
}

} // namespace rnicsim::cli
