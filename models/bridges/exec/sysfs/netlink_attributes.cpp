#include <rnicsim/exec/sysfs/netlink_attributes.hpp>

#include <linux/netlink.h>

#include <algorithm>

namespace rnicsim::exec {

AttributeList& AttributeList::put(std::uint16_t type, ConstBytes value) {
    const std::size_t start = bytes_.size();
    const std::size_t length = sizeof(nlattr) + value.size();
    bytes_.resize(start + NLA_ALIGN(length));
    store(&bytes_[start], nlattr{static_cast<std::uint16_t>(length), type});
    std::ranges::copy(value, bytes_.data() + start + sizeof(nlattr));
    return *this;
}

AttributeList& AttributeList::put_text(std::uint16_t type, std::string_view text) {
    std::vector<std::uint8_t> terminated(text.size() + 1);
    std::ranges::copy(text, terminated.begin());
    return put(type, terminated);
}

AttributeList& AttributeList::append(const AttributeList& more) {
    bytes_.insert(bytes_.end(), more.bytes_.begin(), more.bytes_.end());
    return *this;
}

std::optional<ConstBytes> RequestAttributes::find(std::uint16_t type) const {
    for (ConstBytes rest = bytes_; rest.size() >= sizeof(nlattr);) {
        const auto header = load<nlattr>(rest.data());
        if (header.nla_len < sizeof header || header.nla_len > rest.size()) break;
        if ((header.nla_type & NLA_TYPE_MASK) == type) return rest.first(header.nla_len).subspan(sizeof header);
        rest = rest.subspan(std::min<std::size_t>(NLA_ALIGN(header.nla_len), rest.size()));
    }
    return std::nullopt;
}

std::optional<std::uint32_t> RequestAttributes::u32(std::uint16_t type) const {
    const std::optional<ConstBytes> value = find(type);
    if (!value) return std::nullopt;
    require(value->size() >= sizeof(std::uint32_t));
    return load<std::uint32_t>(value->data());
}

std::optional<std::string_view> RequestAttributes::text(std::uint16_t type) const {
    const std::optional<ConstBytes> value = find(type);
    if (!value) return std::nullopt;
    const std::string_view all(reinterpret_cast<const char*>(value->data()), value->size());
    return all.substr(0, all.find('\0'));
}

std::uint32_t RequestAttributes::required_u32(std::uint16_t type) const {
    const std::optional<std::uint32_t> value = u32(type);
    if (!value) throw Refusal{EINVAL};
    return *value;
}

} // namespace rnicsim::exec
