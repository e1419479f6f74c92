#include <rnicsim/tlm/vcd_writer.hpp>

#include <fmt/format.h>

#include <bit>
#include <charconv>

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

/// A time and a value, and what their fixed-size copies write beyond them.
constexpr std::size_t room_for_a_change = 128;

constexpr auto three_digits = [] {
    std::array<std::array<char, 4>, 1000> table{};
    for (int n = 0; n < 1000; ++n) {
        table[n] = {static_cast<char>('0' + n / 100), static_cast<char>('0' + n / 10 % 10),
                    static_cast<char>('0' + n % 10)};
    }
    return table;
}();

/// Eight characters, '0' or '1', highest bit first.
std::uint64_t binary_digits_of(std::uint8_t byte) {
    return (byte * 0x8040'2010'0804'0201 >> 7 & 0x0101'0101'0101'0101) | 0x3030'3030'3030'3030;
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
        std::string_view inner;
        const auto enter = [&](std::string_view scope) {
            if (scope == inner) return;
            if (!inner.empty()) file_.buffer += "$upscope $end\n";
            if (!scope.empty()) file_.buffer += fmt::format("$scope module {} $end\n", scope);
            inner = scope;
        };
        for (Probe* probe : module->probes()) {
            const std::size_t dot = probe->name.find('.');
            enter(dot != std::string_view::npos ? probe->name.substr(0, dot) : "");
            declare(*probe, probe->name.substr(dot + 1));
        }
        enter("");
    }
    move_to({});
}

void VcdWriter::declare(Probe& probe, std::string_view name) {
    const std::string code = identifier_code(signals_.size());
    const bool vector = probe.bits > 1;
    file_.buffer += fmt::format("$var wire {} {} {}{} $end\n", probe.bits, code, name,
                                vector ? fmt::format(" [{}:0]", probe.bits - 1) : "");
    if (!probe.value_names.empty()) {
        file_.buffer += fmt::format("$comment values {} $end\n", fmt::join(probe.value_names, ","));
    }
    probe.attach(*this, static_cast<std::uint32_t>(signals_.size()));
    Signal& signal = signals_.emplace_back(Signal{.mask = UINT64_MAX >> (64 - probe.bits), .probe = &probe});
    signal.ending_length = ((vector ? " " : "") + code + '\n').copy(signal.ending.data(), signal.ending.size());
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
    // In pieces that end with an instant, so that no second copy of the whole is made.
    while (!held_.empty()) {
        const Time last = held_[std::min<std::size_t>(held_.size() - 1, 8192)].at;
        const auto end = std::ranges::upper_bound(held_, last, {}, &Change::at);
        write_window(std::vector<Change>(held_.begin(), end));
        held_.erase(held_.begin(), end);
    }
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

inline char* VcdWriter::put_time(char* out, Time time) {
    if (time <= written_time_) return out;
    written_time_ = time;
    *out++ = '#';
    if (time < 1us) {
        out = std::to_chars(out, out + 6, time.count()).ptr;
    } else {
        // The microseconds seldom change, and the picoseconds always have six digits.
        if (time - microsecond_ >= 1us) {
            microsecond_ = time - time % 1us;
            microsecond_digits_ = std::to_chars(microsecond_text_.begin(), microsecond_text_.end(), time / 1us).ptr -
                                  microsecond_text_.begin();
        }
        std::memcpy(out, microsecond_text_.data(), microsecond_text_.size());
        out += microsecond_digits_;
        const auto picoseconds = static_cast<std::uint32_t>((time - microsecond_).count());
        std::memcpy(out, &three_digits[picoseconds / 1000], 4);
        std::memcpy(out + 3, &three_digits[picoseconds % 1000], 4);
        out += 6;
    }
    *out++ = '\n';
    return out;
}

inline char* VcdWriter::put_value(char* out, Signal& signal) {
    signal.bits_seen |= signal.shown;
    if (signal.mask == 1) {
        *out++ = static_cast<char>('0' + signal.shown);
    } else {
        *out++ = 'b';
        const auto bits = static_cast<unsigned>(std::bit_width(signal.shown | 1));
        std::uint64_t rest = signal.shown << (64 - bits);
        for (unsigned done = 0; done < bits; done += 8, rest <<= 8) {
            const std::uint64_t digits = binary_digits_of(static_cast<std::uint8_t>(rest >> 56));
            std::memcpy(out + done, &digits, sizeof(digits));
        }
        out += bits;
    }
    std::memcpy(out, signal.ending.data(), signal.ending.size());
    return out + signal.ending_length;
}

void VcdWriter::write_first_values() {
    started_ = true;
    written_time_ = window_.from;
    file_.buffer += fmt::format("#{}\n$dumpvars\n", written_time_.count());
    std::array<char, room_for_a_change> text{};
    for (Signal& signal : signals_) file_.buffer.append(text.data(), put_value(text.data(), signal));
    file_.buffer += "$end\n";
}

void VcdWriter::write_changes(std::span<const Change> changes) {
    std::array<char, 4096> text; // NOLINT: filled as far as it is used
    char* out = text.data();
    const auto pass_text_on = [&] { file_.buffer.append(text.data(), std::exchange(out, text.data()) - text.data()); };
    Signal* const signals = signals_.data();
    for (auto next = changes.begin(); next != changes.end();) {
        // Of a signal's changes at one instant, only the last is shown.
        const Time instant = next->at;
        auto change = next;
        for (; next != changes.end() && next->at == instant; ++next) signals[next->signal].latest = next->value;
        for (; change != next; ++change) {
            Signal& signal = signals[change->signal];
            const std::uint64_t value = signal.latest & signal.mask;
            if (std::exchange(signal.shown, value) == value) continue;
            out = put_value(put_time(out, instant), signal);
            if (out > text.end() - room_for_a_change) pass_text_on();
        }
        if (out < text.begin() + text.size() / 2) continue;
        pass_text_on();
        file_.end_record();
    }
    pass_text_on();
    file_.end_record();
}

void VcdWriter::detach() {
    for (const Signal& signal : signals_) signal.probe->detach(*this);
}

void VcdWriter::close() {
    if (std::exchange(closed_, true)) return;
    detach();
    changes_.write_before(never);
    if (holding()) release({held_.empty() ? 0ns : held_.back().at - *held_length_, never});
    if (!started_) write_first_values();
    std::array<char, room_for_a_change> text{};
    if (window_.to != never) file_.buffer.append(text.data(), put_time(text.data(), std::min(window_.to, now())));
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
