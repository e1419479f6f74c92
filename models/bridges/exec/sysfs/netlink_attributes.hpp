#pragma once

#include <rnicsim/exec/result.hpp>

#include <optional>
#include <string_view>

namespace rnicsim::exec {

/// Netlink attributes that are being put together.
class AttributeList {
public:
    AttributeList& put(std::uint16_t type, ConstBytes value);
    AttributeList& put_u8(std::uint16_t type, std::uint8_t value) { return put(type, bytes_of(value)); }
    AttributeList& put_u32(std::uint16_t type, std::uint32_t value) { return put(type, bytes_of(value)); }
    AttributeList& put_u64(std::uint16_t type, std::uint64_t value) { return put(type, bytes_of(value)); }
    AttributeList& put_text(std::uint16_t type, std::string_view text);
    AttributeList& nest(std::uint16_t type, const AttributeList& inner) { return put(type, inner.bytes_); }
    AttributeList& append(const AttributeList& more);

    ConstBytes bytes() const { return bytes_; }

private:
    std::vector<std::uint8_t> bytes_;
};

/// The attributes of a request, which may be malformed.
class RequestAttributes {
public:
    explicit RequestAttributes(ConstBytes bytes) : bytes_(bytes) {}

    /// Each is empty if there is none. Refuses one that is too short for its type.
    std::optional<std::uint32_t> u32(std::uint16_t type) const;
    std::optional<std::string_view> text(std::uint16_t type) const;
    /// Refuses a request that lacks it.
    std::uint32_t required_u32(std::uint16_t type) const;

private:
    std::optional<ConstBytes> find(std::uint16_t type) const;

    ConstBytes bytes_;
};

} // namespace rnicsim::exec
