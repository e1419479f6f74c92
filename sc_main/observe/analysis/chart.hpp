/// Charts as SVG, for reports and plots.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

/// For HTML and SVG alike.
std::string escape_markup(std::string_view text);

struct Chart {
    enum class Scale : std::uint8_t { linear, bytes, logarithmic };
    struct Axis {
        std::string label;
        Scale scale = Scale::linear;
    };
    struct Series {
        std::string name;
        std::vector<std::pair<double, double>> points;
        bool line = true;
        bool dots = true;
    };
    static constexpr int width = 520;
    static constexpr int height = 320;

    std::string title;
    Axis x;
    Axis y;
    std::vector<Series> series;
};

/// The charts in a grid, two to a row.
std::string charts_svg(const std::vector<Chart>& charts);

} // namespace rnicsim
