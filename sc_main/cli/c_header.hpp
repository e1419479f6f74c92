#pragma once

#include <rnicsim/support/bytes.hpp>

#include <array>
#include <map>
#include <string>
#include <typeindex>

namespace rnicsim::cli {

/// Writes C declarations of C++ layouts and constants. Each name gets the prefix "rnicsim_".
class CHeader {
public:
    struct Field {
        std::string_view name;
        std::size_t offset;
        std::size_t element_size;
        std::size_t elements; ///< 0 unless it is an array
        bool is_integer;
        std::type_index type; ///< of an element
    };
    struct Constant {
        std::string_view name;
        std::uint64_t value;
    };
    enum class Radix : std::uint8_t { decimal, hexadecimal };

    template <typename Member>
    static Field field(std::string_view name, std::size_t offset) {
        if constexpr (requires { std::tuple_size<Member>::value; }) {
            Field array = field<typename Member::value_type>(name, offset);
            array.elements = std::tuple_size_v<Member>;
            return array;
        } else {
            return {name, offset, sizeof(Member), 0, !std::is_aggregate_v<Member>, typeid(Member)};
        }
    }

    void add_text(std::string_view text) { text_ += text; }
    void add_comment(std::string_view comment);
    void add_constants(std::string_view prefix, Radix radix, std::span<const Constant> constants);

    /// `fields` are all the members, in order. A struct comes after those that it contains.
    template <typename Struct, typename... Fields>
    void add_struct(std::string_view cxx_name, const Fields&... fields) {
        static_assert(
            !requires {
                Struct{AnyMember<Fields>{}..., AnyMember<void>{}};
            },
            "a member is missing from the list");
        declare_struct(typeid(Struct), cxx_name, sizeof(Struct), std::array{fields...});
    }

    const std::string& text() const { return text_; }

private:
    template <typename>
    struct AnyMember {
        template <typename Member>
        operator Member() const {
            return {};
        }
    };

    void declare_struct(std::type_index type, std::string_view cxx_name, std::size_t size,
                        std::span<const Field> fields);

    std::string text_;
    std::map<std::type_index, std::string> struct_names_;
};

} // namespace rnicsim::cli
