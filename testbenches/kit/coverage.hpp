#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rnicsim::kit {

/// Functional coverage: named points, each with named bins that count hits. Every call throws InputError for a name
/// or a file that it cannot accept.
class Coverage {
public:
    /// Names are any text without control characters. A point that exists gains the bins that it lacks.
    void add_point(const std::string& point, const std::vector<std::string>& bins);
    /// A point with the bin "ROW/COLUMN" for each pair.
    void add_cross(const std::string& point, const std::vector<std::string>& rows,
                   const std::vector<std::string>& columns);
    /// Leaves a bin out of the percentages and the holes, as one that this bench cannot reach.
    void ignore(const std::string& point, const std::string& bin);

    void hit(const std::string& point, const std::string& bin);
    std::uint64_t hits(const std::string& point, const std::string& bin) const;

    /// The share of a point's bins that have been hit, or with no name that of all bins.
    double percent(const std::string& point = {}) const;
    /// A line for each point with its holes, and a total.
    std::string report() const;

    /// Writes the count of every bin that is not ignored as text, with tabs between fields.
    void save(const std::string& file) const;
    /// Adds the bins and counts of a saved file, so that the runs of many seeds add up.
    void merge(const std::string& file);

private:
    struct Bin {
        std::string name;
        std::uint64_t hits = 0;
        bool ignored = false;
    };
    using Bins = std::vector<Bin>;

    const Bins& bins_of(const std::string& point) const;
    std::size_t index_of(const std::string& point, const std::string& bin) const;

    std::map<std::string, Bins> points_;
};

} // namespace rnicsim::kit
