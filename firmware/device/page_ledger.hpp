#pragma once

#include <rnicsim/device/hardware.hpp>

#include <map>
#include <optional>
#include <string>
#include <utility>

namespace rnicsim::device {

/// Which regions and rings have which pages of host memory, so that a page that is freed too soon can be named.
class PageLedger {
public:
    /// Follows a command that has succeeded. `pages` are those of its directories.
    void note(const Command& command, const Reply& reply, const std::vector<PageList>& pages);
    void clear() { *this = {}; }

    /// An object that has any of these bytes, as in "MR 3".
    std::optional<std::string> owner_of(BusAddress address, std::uint64_t size) const;

private:
    using Owner = std::pair<std::string_view, std::uint32_t>;
    struct Extent {
        std::uint64_t size = 0;
        Owner owner;
    };
    /// By start. Extents may overlap, so a search must look back as far as the longest could reach.
    using Extents = std::multimap<std::uint64_t, Extent>;

    void assign(const Owner& owner, const std::vector<PageList>& pages, std::uint64_t page_bytes = page_size);

    std::map<unsigned, Extents> by_width_; ///< of their sizes in bits, which keeps that look short
    std::map<Owner, std::vector<Extents::iterator>> by_owner_;
};

} // namespace rnicsim::device
