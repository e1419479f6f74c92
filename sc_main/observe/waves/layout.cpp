#include <rnicsim/observe/waves/layout.hpp>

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

/// Signals with a bit for each vector, cause or priority.
constexpr auto bit_sets = std::to_array<std::string_view>({"pending", "masked", "icr", "paused", "pausing_peer"});

std::string layout_path(const std::string& path) {
    std::string result = std::filesystem::absolute(path).lexically_normal();
    if (result.find_first_of("\"\r\n") == std::string::npos) return result;
    throw InputError("a GTKWave layout cannot name a file with a quotation mark or a line break in its path");
}

/// GTKWave's zoom is the negative logarithm of the time in 200 pixels.
double zoom_to_fit(Duration length) {
    constexpr double pixels = 950; // what the longest names leave of the window
    return -std::log2(static_cast<double>(std::max<Duration>(length, 1ns).count()) * 200 / pixels);
}

} // namespace

WaveLayout::WaveLayout(const std::string& path, const std::string& trace_path, std::vector<Module*> modules)
    : path_(layout_path(path)), file_(path), modules_(std::move(modules)), folder_(path_ + ".filters") {
    layout_path(trace_path);
    if (!file_.is_stream()) plan_filters();
}

void WaveLayout::plan_filters() {
    std::error_code missing;
    if (!std::filesystem::is_directory(folder_, missing)) {
        new_folder_.emplace(folder_, "the layout's folder");
        if (std::filesystem::exists(std::filesystem::symlink_status(folder_, missing)))
            throw InputError(fmt::format("cannot make the folder {}: a file has that name", folder_));
    }
    for (const Module* module : modules_) {
        for (const Probe* probe : module->probes()) {
            if (probe->value_names.empty() || filter_of(*probe) != nullptr) continue;
            Filter& filter = filters_.emplace_back();
            filter.names = probe->value_names;
            filter.number = filters_.size();
            filter.path = fmt::format("{}/{}-{}.txt", folder_, filter.number, probe->name);
            if (!new_folder_) filter.file.emplace(filter.path, "the layout's filter");
        }
    }
}

WaveLayout::Filter* WaveLayout::filter_of(const Probe& probe) {
    const auto found =
        std::ranges::find(filters_, probe.value_names.data(), [](const Filter& filter) { return filter.names.data(); });
    return found != filters_.end() ? &*found : nullptr;
}

void WaveLayout::write(const VcdWriter& trace, const std::string& trace_path, Time marker) {
    const auto [from, to] = trace.written();
    // With its own path in it, the layout finds the other files again after all have been moved.
    std::string text = fmt::format("[*] rnicsim layout 1\n[dumpfile] \"{}\"\n[savefile] \"{}\"\n[timestart] {}\n"
                                   "[size] 1600 900\n*{:.6f} {}\n[signals_width] 380\n[sst_expanded] 0\n",
                                   layout_path(trace_path), path_, from.count(), zoom_to_fit(to - from),
                                   marker == never ? -1 : marker.count());
    const std::vector<const Probe*> probes = trace.active_probes();
    const std::set<const Probe*> active(probes.begin(), probes.end());
    for (const Module* module : modules_) {
        if (std::ranges::none_of(module->probes(), [&](const Probe* probe) { return active.contains(probe); }))
            continue;
        text += fmt::format("{}-{}\n", gtkw_group_start, module->name());
        for (const Probe* probe : module->probes()) {
            const bool is_of_a_queue = probe->name.find('.') != std::string_view::npos;
            if (active.contains(probe) || (!probe->value_names.empty() && !is_of_a_queue))
                text += signal_lines(*module, *probe);
        }
        text += fmt::format("{}-{}\n", gtkw_group_end, module->name());
    }
    for (Filter& filter : filters_) write_filter(filter);
    file_.write(text);
}

std::string WaveLayout::signal_lines(const Module& module, const Probe& probe) {
    const bool is_pattern =
        probe.bits == 64 || probe.name == "value" || probe.name == "imr" || probe.name.ends_with("offset");
    const bool is_set = probe.bits == 1 || std::ranges::count(bit_sets, probe.name) != 0;
    std::string style(is_set ? gtkw_binary : is_pattern ? gtkw_hexadecimal : gtkw_decimal);
    if (const Filter* filter = filter_of(probe))
        style = fmt::format("{}^{} {}\n", gtkw_filtered, filter->number, filter->path);
    return fmt::format("{}{}.{}{}\n", style, module.name(), probe.name,
                       probe.bits > 1 ? fmt::format("[{}:0]", probe.bits - 1) : "");
}

void WaveLayout::write_filter(Filter& filter) {
    std::string text;
    for (std::size_t value = 0; value < filter.names.size(); ++value) {
        if (!filter.names[value].empty()) text += fmt::format("{} {}\n", value, filter.names[value]);
    }
    std::error_code reported_below;
    std::filesystem::create_directory(folder_, reported_below);
    (filter.file ? *filter.file : filter.file.emplace(filter.path)).write(text);
}

} // namespace rnicsim
