#include <rnicsim/tlm/vcd_writer.hpp>

#include <fmt/format.h>

#include <bit>

namespace rnicsim {
namespace {

std::string identifier_code(std::size_t number) {
    // Printable characters, without '$' and '#', which begin keywords and times.
    constexpr std::size_t digits = '~' - '%' + 1;
    std::string code;
    do {
        code += static_cast<char>('%' + number % digits);
        number /= digits;
    } while (number != 0);
    return code;
}

std::vector<const sc_core::sc_object*> lineage_of(const sc_core::sc_object& object) {
    std::vector<const sc_core::sc_object*> lineage;
    for (const auto* step = &object; step != nullptr; step = step->get_parent_object()) lineage.push_back(step);
    std::reverse(lineage.begin(), lineage.end());
    return lineage;
}

} // namespace

VcdWriter::VcdWriter(const std::string& path, std::vector<Module*> modules)
    : file_(path), modules_(std::move(modules)) {
    file_.buffer += "$version rnicsim waves 1 $end\n$timescale 1ps $end\n";
    declare_scopes();
    file_.buffer += "$enddefinitions $end\n#0\n$dumpvars\n";
    for (const Signal& signal : signals_) write_value(signal);
    file_.buffer += "$end\n";
    file_.flush();
}

void VcdWriter::declare_scopes() {
    std::vector<const sc_core::sc_object*> open;
    const auto move_to = [&](const std::vector<const sc_core::sc_object*>& scopes) {
        const auto [first_left, first_entered] = std::mismatch(open.begin(), open.end(), scopes.begin(), scopes.end());
        for (auto scope = first_left; scope != open.end(); ++scope) file_.buffer += "$upscope $end\n";
        for (auto scope = first_entered; scope != scopes.end(); ++scope) {
            file_.buffer += fmt::format("$scope module {} $end\n", (*scope)->basename());
        }
        open = scopes;
    };
    for (const Module* module : modules_) {
        if (!module->probes().empty()) move_to(lineage_of(*module));
        for (Probe* probe : module->probes()) declare(*probe);
    }
    move_to({});
}

void VcdWriter::declare(Probe& probe) {
    const std::string code = identifier_code(signals_.size());
    const bool vector = probe.bits > 1;
    file_.buffer += fmt::format("$var wire {} {} {}{} $end\n", probe.bits, code, probe.name,
                                vector ? fmt::format(" [{}:0]", probe.bits - 1) : "");
    if (!probe.value_names.empty()) {
        file_.buffer += fmt::format("$comment values {} $end\n", fmt::join(probe.value_names, ","));
    }
    probe.attach(this, static_cast<std::uint32_t>(signals_.size()));
    signals_.push_back({(vector ? " " : "") + code + '\n', UINT64_MAX >> (64 - probe.bits)});
}

void VcdWriter::change(std::uint32_t probe_id, Time at, std::uint64_t value) { changes_.push({at, value, probe_id}); }

void VcdWriter::write_changes(std::span<const Change> changes) {
    while (!changes.empty()) {
        // Of a signal's changes at one instant, only the last is shown.
        const Time instant = changes.front().at;
        std::size_t count = 0;
        for (; count < changes.size() && changes[count].at == instant; ++count) {
            Signal& signal = signals_[changes[count].signal];
            signal.latest = changes[count].value & signal.mask;
        }
        for (const Change& change : changes.first(count)) {
            Signal& signal = signals_[change.signal];
            if (std::exchange(signal.shown, signal.latest) == signal.latest) continue;
            write_time(instant);
            write_value(signal);
        }
        file_.end_record();
        changes = changes.subspan(count);
    }
}

void VcdWriter::write_time(Time time) {
    if (time <= written_time_) return;
    written_time_ = time;
    const fmt::format_int digits(time.count());
    file_.buffer += '#';
    file_.buffer.append(digits.data(), digits.size()) += '\n';
}

void VcdWriter::write_value(const Signal& signal) {
    if (signal.mask > 1) file_.buffer += 'b';
    for (auto bit = std::bit_width(signal.shown | 1); bit-- > 0;)
        file_.buffer += (signal.shown >> bit & 1) != 0 ? '1' : '0';
    file_.buffer += signal.ending;
}

void VcdWriter::close() {
    for (const Module* module : std::exchange(modules_, {})) {
        for (Probe* probe : module->probes()) probe->attach(nullptr, 0);
    }
    changes_.write_before(never);
    file_.close();
}

} // namespace rnicsim
