#include <rnicsim/kit/coverage.hpp>

#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace rnicsim::kit {
namespace {

constexpr std::string_view coverage_heading = "rnicsim coverage 1";
constexpr std::size_t most_bins = 4096; ///< of one point

void check_coverage_name(const std::string& name) {
    if (!name.empty() && std::ranges::none_of(name, [](unsigned char letter) { return letter < ' '; })) return;
    throw InputError(in_quotes(name) + " cannot name a coverage point or bin");
}

struct Tally {
    std::size_t hit = 0;
    std::vector<std::string_view> holes;

    void add(const auto& bins) {
        for (const auto& bin : bins) {
            if (!bin.ignored && bin.hits != 0) ++hit;
            if (!bin.ignored && bin.hits == 0) holes.push_back(bin.name);
        }
    }
    std::size_t bins() const { return hit + holes.size(); }
    double percent() const {
        return holes.empty() ? 100 : 100 * static_cast<double>(hit) / static_cast<double>(bins());
    }
};

} // namespace

void Coverage::add_point(const std::string& point, const std::vector<std::string>& bins) {
    check_coverage_name(point);
    for (const std::string& bin : bins) check_coverage_name(bin);
    Bins& known = points_[point];
    for (const std::string& bin : bins) {
        if (std::ranges::find(known, bin, &Bin::name) != known.end()) continue;
        if (known.size() == most_bins) throw InputError(fmt::format("a coverage point has at most {} bins", most_bins));
        known.push_back({bin});
    }
}

void Coverage::add_cross(const std::string& point, const std::vector<std::string>& rows,
                         const std::vector<std::string>& columns) {
    for (const std::string& row : rows) {
        for (const std::string& column : columns) add_point(point, {fmt::format("{}/{}", row, column)});
    }
}

const Coverage::Bins& Coverage::bins_of(const std::string& point) const {
    const auto found = points_.find(point);
    if (found == points_.end()) throw InputError("there is no coverage point " + in_quotes(point));
    return found->second;
}

std::size_t Coverage::index_of(const std::string& point, const std::string& bin) const {
    const Bins& bins = bins_of(point);
    const auto found = std::ranges::find(bins, bin, &Bin::name);
    if (found != bins.end()) return found - bins.begin();
    throw InputError(fmt::format("the coverage point {} has no bin {}", in_quotes(point), in_quotes(bin)));
}

void Coverage::ignore(const std::string& point, const std::string& bin) {
    const std::size_t index = index_of(point, bin);
    points_[point][index].ignored = true;
}

void Coverage::hit(const std::string& point, const std::string& bin) {
    const std::size_t index = index_of(point, bin);
    ++points_[point][index].hits;
}

std::uint64_t Coverage::hits(const std::string& point, const std::string& bin) const {
    return bins_of(point)[index_of(point, bin)].hits;
}

double Coverage::percent(const std::string& point) const {
    Tally tally;
    if (!point.empty()) tally.add(bins_of(point));
    for (const auto& [name, bins] : points_) {
        if (point.empty()) tally.add(bins);
    }
    return tally.percent();
}

std::string Coverage::report() const {
    std::size_t width = 5;
    for (const auto& [name, bins] : points_) width = std::max(width, name.size());
    const auto line = [width](std::string_view name, const Tally& tally) {
        // Rounded down, so that only a point without holes shows 100.
        return fmt::format("{:<{}}  {:>4}  {:>4}  {:>7.1f}", name, width, tally.bins(), tally.hit,
                           std::floor(tally.percent() * 10) / 10);
    };
    std::string text = fmt::format("{:<{}}  bins   hit  percent  holes\n", "point", width);
    Tally total;
    for (const auto& [name, bins] : points_) {
        Tally tally;
        tally.add(bins);
        total.add(bins);
        text +=
            fmt::format("{}{}{}\n", line(name, tally), tally.holes.empty() ? "" : "  ", fmt::join(tally.holes, ", "));
    }
    return text + line("total", total) + "\n";
}

void Coverage::save(const std::string& file) const {
    std::string text = fmt::format("{}\n", coverage_heading);
    for (const auto& [point, bins] : points_) {
        for (const Bin& bin : bins)
            if (!bin.ignored) text += fmt::format("{}\t{}\t{}\n", point, bin.name, bin.hits);
    }
    try {
        OutputFile(file).write(text);
    } catch (const std::runtime_error& error) {
        throw InputError(error.what());
    }
}

void Coverage::merge(const std::string& file) {
    std::istringstream lines(read_text_file(file, MiB));
    std::string line;
    if (!std::getline(lines, line) || line != coverage_heading)
        throw InputError(fmt::format("{} does not begin with '{}'", file, coverage_heading));
    Coverage merged = *this; // a bad file changes nothing
    for (std::size_t number = 2; std::getline(lines, line); ++number) {
        in_context(fmt::format("{}:{}", file, number), [&] {
            const std::size_t first = line.find('\t');
            const std::size_t last = line.rfind('\t');
            if (first == last) throw InputError("expected a point, a bin and a count, with tabs between");
            const std::string point = line.substr(0, first);
            const std::string bin = line.substr(first + 1, last - first - 1);
            merged.add_point(point, {bin});
            std::uint64_t& hits = merged.points_[point][merged.index_of(point, bin)].hits;
            hits += std::min(parse_integer(line.substr(last + 1)), UINT64_MAX - hits);
        });
    }
    *this = std::move(merged);
    forget_input(file); // the sum may be saved over it
}

} // namespace rnicsim::kit
