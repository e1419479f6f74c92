#include <rnicsim/platform/waves/layout.hpp>

#include <rnicsim/support/input_error.hpp>

#include <cmath>
#include <filesystem>
#include <set>

namespace rnicsim {
namespace {

// GTKWave's flags for the lines that follow.
constexpr std::string_view gtkw_binary = "@28\n";
constexpr std::string_view gtkw_hexadecimal = "@22\n";
constexpr std::string_view gtkw_decimal = "@24\n";
constexpr std::string_view gtkw_filtered = "@2024\n";
constexpr std::string_view gtkw_group_start = "@800200\n";
constexpr std::string_view gtkw_group_end = "@1000200\n";

std::string layout_path(const std::string& path) {
    std::string result = std::filesystem::absolute(path).lexically_normal();
    if (result.find_first_of("\"\r\n") == std::string::npos) return result;
    throw InputError("a GTKWave layout cannot name a file with a quotation mark or a line break in its path");
}

/// GTKWave's zoom is the negative logarithm of the time in 200 pixels.
double zoom_to_fit(Duration length) {
    constexpr double pixels = 1100;
    return -std::log2(static_cast<double>(std::max<Duration>(length, 1ns).count()) * 200 / pixels);
}

} // namespace

WaveLayout::WaveLayout(const std::string& path, const std::string& trace_path) : path_(layout_path(path)), file_(path) {
    layout_path(trace_path);
}

std::string WaveLayout::write(const VcdWriter& trace, const std::vector<Module*>& modules,
                              const std::string& trace_path, Time marker) {
    const auto [from, to] = trace.written();
    // With its own path in it, the layout finds the other files again after all have been moved.
    file_.buffer = fmt::format("[*] rnicsim layout 1\n[dumpfile] \"{}\"\n[savefile] \"{}\"\n[timestart] {}\n"
                               "[size] 1600 900\n*{:.6f} {}\n[signals_width] 380\n[sst_expanded] 0\n",
                               layout_path(trace_path), path_, from.count(), zoom_to_fit(to - from),
                               marker == never ? -1 : marker.count());
    const std::vector<const Probe*> probes = trace.active_probes();
    const std::set<const Probe*> active(probes.begin(), probes.end());
    for (const Module* module : modules) {
        if (std::ranges::none_of(module->probes(), [&](const Probe* probe) { return active.contains(probe); }))
            continue;
        file_.buffer += fmt::format("{}-{}\n", gtkw_group_start, module->name());
        for (const Probe* probe : module->probes()) {
            if (active.contains(probe) || !probe->value_names.empty()) add_signal(*module, *probe);
        }
        file_.buffer += fmt::format("{}-{}\n", gtkw_group_end, module->name());
    }
    file_.close();
    return error_.empty() ? file_.error() : error_;
}

void WaveLayout::add_signal(const Module& module, const Probe& probe) {
    if (!probe.value_names.empty()) {
        file_.buffer += fmt::format("{}{}", gtkw_filtered, filter_line(probe));
    } else {
        const bool is_pattern = probe.bits == 64 || probe.name == "value" || probe.name.ends_with("offset");
        file_.buffer += probe.bits == 1 ? gtkw_binary : is_pattern ? gtkw_hexadecimal : gtkw_decimal;
    }
    file_.buffer += fmt::format("{}.{}{}\n", module.name(), probe.name,
                                probe.bits > 1 ? fmt::format("[{}:0]", probe.bits - 1) : "");
}

std::string WaveLayout::filter_line(const Probe& probe) {
    for (const auto& [names, line] : filters_) {
        if (names == probe.value_names.data()) return line;
    }
    const std::size_t number = filters_.size() + 1;
    const std::string path = fmt::format("{}.filters/{}-{}.txt", path_, number, probe.name);
    try {
        std::error_code reported_below;
        std::filesystem::create_directory(path_ + ".filters", reported_below);
        TraceFile filter(path);
        for (std::size_t value = 0; value < probe.value_names.size(); ++value) {
            if (!probe.value_names[value].empty())
                filter.buffer += fmt::format("{} {}\n", value, probe.value_names[value]);
        }
        filter.close();
        if (!filter.error().empty()) error_ = filter.error();
    } catch (const InputError& error) {
        error_ = error.what();
    }
    return filters_.emplace_back(probe.value_names.data(), fmt::format("^{} {}\n", number, path)).second;
}

} // namespace rnicsim
