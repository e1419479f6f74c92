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

VcdWriter::VcdWriter(const std::string& path, const std::vector<Module*>& modules, Window window,
                     std::optional<Duration> held)
    : file_(path), window_(window), held_length_(held) {
    file_.buffer += "$version rnicsim waves 1 $end\n$timescale 1ps $end\n";
    declare_scopes(modules);
    file_.buffer += "$enddefinitions $end\n";
    if (!holding() && window_.from == 0ns) write_first_values();
    file_.flush();
}

void VcdWriter::declare_scopes(const std::vector<Module*>& modules) {
    std::vector<const sc_core::sc_object*> open;
    const auto move_to = [&](const std::vector<const sc_core::sc_object*>& scopes) {
        const auto [first_left, first_entered] = std::mismatch(open.begin(), open.end(), scopes.begin(), scopes.end());
        for (auto scope = first_left; scope != open.end(); ++scope) file_.buffer += "$upscope $end\n";
        for (auto scope = first_entered; scope != scopes.end(); ++scope) {
            file_.buffer += fmt::format("$scope module {} $end\n", (*scope)->basename());
        }
        open = scopes;
    };
    for (const Module* module : modules) {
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
    signals_.push_back({(vector ? " " : "") + code + '\n', UINT64_MAX >> (64 - probe.bits), &probe});
}

void VcdWriter::change(std::uint32_t probe_id, Time at, std::uint64_t value) { changes_.push({at, value, probe_id}); }

void VcdWriter::hold(std::span<const Change> changes) {
    held_.insert(held_.end(), changes.begin(), changes.end());
    while (!held_.empty() && (held_.size() > most_held_changes || held_.back().at - held_.front().at > *held_length_)) {
        forgotten_until_ = held_.front().at;
        skip(held_.front());
        held_.pop_front();
    }
}

void VcdWriter::set_in_hindsight(const Probe& probe, Time at, std::uint64_t value) {
    const auto signal = std::ranges::find(signals_, &probe, &Signal::probe);
    const Change change{at, value, static_cast<std::uint32_t>(signal - signals_.begin())};
    if (held_.empty() || at > held_.back().at) return changes_.push(change);
    held_.insert(std::ranges::upper_bound(held_, at, {}, &Change::at), change);
}

void VcdWriter::release(Window window) {
    held_length_.reset();
    window_ = {std::max(window.from, window_.from), std::min(window.to, window_.to)};
    overflowed_ = forgotten_until_ > window_.from;
    window_.from = std::max(window_.from, forgotten_until_);
    write_window(std::vector<Change>(held_.begin(), held_.end()));
    held_ = {};
    file_.flush();
}

void VcdWriter::write_window(std::span<const Change> changes) {
    if (!changes.empty() && changes.back().at > window_.to) {
        changes = {changes.begin(), std::ranges::upper_bound(changes, window_.to, {}, &Change::at)};
        detach();
    }
    if (!started_) {
        for (; !changes.empty() && changes.front().at <= window_.from; changes = changes.subspan(1))
            skip(changes.front());
        if (changes.empty()) return;
        write_first_values();
    }
    write_changes(changes);
}

void VcdWriter::write_first_values() {
    started_ = true;
    written_time_ = window_.from;
    file_.buffer += fmt::format("#{}\n$dumpvars\n", written_time_.count());
    for (Signal& signal : signals_) write_value(signal);
    file_.buffer += "$end\n";
}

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

void VcdWriter::write_value(Signal& signal) {
    signal.bits_seen |= signal.shown;
    if (signal.mask > 1) file_.buffer += 'b';
    for (auto bit = std::bit_width(signal.shown | 1); bit-- > 0;)
        file_.buffer += (signal.shown >> bit & 1) != 0 ? '1' : '0';
    file_.buffer += signal.ending;
}

void VcdWriter::detach() {
    for (const Signal& signal : signals_) signal.probe->attach(nullptr, 0);
}

void VcdWriter::close() {
    if (std::exchange(closed_, true)) return;
    detach();
    changes_.write_before(never);
    if (holding()) release({held_.empty() ? 0ns : held_.back().at - *held_length_, never});
    if (!started_) write_first_values();
    if (window_.to != never) write_time(std::min(window_.to, now()));
    file_.close();
}

std::vector<const Probe*> VcdWriter::active_probes() const {
    std::vector<const Probe*> probes;
    for (const Signal& signal : signals_) {
        if (signal.bits_seen != 0) probes.push_back(signal.probe);
    }
    return probes;
}

} // namespace rnicsim
