#include <rnicsim/observe/replay/replayer.hpp>

#include <rnicsim/observe/rules/catalogue.hpp>
#include <rnicsim/support/input_error.hpp>

#include <sstream>

namespace rnicsim::replay {
namespace {

constexpr std::size_t most_blocked_accesses = 1024;

/// A recorded diagnosis: module, rule, subject, detail and reaction, made safe to print.
std::array<std::string, 5> lines_of(std::string_view data) {
    std::array<std::string, 5> lines;
    std::istringstream stream{std::string(data)};
    for (std::string& line : lines) {
        std::getline(stream, line);
        std::ranges::replace_if(
            line, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    }
    return lines;
}

bool has_same_place(const Header& a, const Header& b) {
    return a.kind == b.kind && a.port == b.port && a.time == b.time && a.address == b.address && a.length == b.length;
}

bool has_same_data(const Record& record, std::string_view data) {
    if (record.kind != Kind::diagnosis) return record.kind == Kind::dma_read || record.data == data;
    // The wording may change from one version to the next.
    const auto recorded = lines_of(record.data);
    const auto seen = lines_of(data);
    return recorded[0] == seen[0] && recorded[1] == seen[1];
}

} // namespace

Replayer::Replayer(System& system, Reader expected, const std::string& path)
    : Boundary(system), path_(path), expected_(std::move(expected)), inputs_(Reader::open(path)), alarm_([this] {
          if (now() < turn_at_) return alarm_.wake_at(turn_at_);
          woken_.notify();
          SimulationContext::outermost().scheduler.yield();
      }) {
    const Scenario& recorded = expected_.scenario();
    if (system.size() != recorded.fabric.hosts)
        throw InputError(fmt::format("{} was recorded with {} hosts", path, recorded.fabric.hosts));
    if (system.has_external_links()) system.event_loop().leave();
    system.spawn(0, [this] { play(); });
}

void Replayer::play() {
    advance();
    Time last{};
    for (const Record* record = nullptr; next_ != nullptr && (record = inputs_.next()) != nullptr;) {
        last = std::max(last, record->time);
        if (record->kind == Kind::turn) take_turn(record->time, Time{static_cast<std::int64_t>(record->address)});
        if (next_ != nullptr && is_cpu_access(record->kind)) start_access(*record);
    }
    if (next_ != nullptr) take_turn(last, {});
    repeat_trusted_diagnoses();
    if (next_ != nullptr && next_->kind != Kind::end) diverge("nothing");
    if (divergence_.empty() && next_ != nullptr) reached_ = next_->time;
    halt();
}

void Replayer::take_turn(Time at, Time kernel) {
    // In `lt` the stages run a quantum ahead of the kernel, so its time says how many have run.
    const bool loose = SimulationContext::outermost().settings.timing == Timing::lt;
    if (loose && kernel > kernel_time()) sc_core::wait(to_sc_time(kernel - kernel_time()), woken_);
    if (next_ == nullptr) return;
    turn_at_ = at;
    alarm_.wake_at(loose ? kernel : at);
    sc_core::wait(woken_);
}

void Replayer::start_access(const Record& record) {
    host::Cpu& cpu = system.node(record.port).host.cpu;
    InitiatorSocket& socket = record.kind <= Kind::config_write ? cpu.config : cpu.mmio;
    const Buffer data = Buffer::allocate(record.length);
    std::ranges::fill(data.bytes(), 0);
    std::ranges::copy(record.data, data.bytes().begin());
    const bool is_write = record.kind == Kind::config_write || record.kind == Kind::mmio_write;
    Transaction& transaction = Transaction::make(is_write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND,
                                                 record.address, data.bytes(), data);
    if (SimulationContext::outermost().settings.timing == Timing::at) return socket.send(transaction, record.time);

    // A blocking access needs a thread to itself, as it had when it was recorded.
    blocking_access_ = [&socket, &transaction, at = record.time] { socket.send(transaction, at); };
    if (idle_servers_ == 0) {
        if (++servers_ > most_blocked_accesses) return diverge("too many unanswered accesses");
        cpu.spawn("replay", [this] { serve_blocking_accesses(); });
    }
    access_wanted_.notify();
    sc_core::wait(access_started_);
}

void Replayer::serve_blocking_accesses() {
    for (;;) {
        ++idle_servers_;
        while (!blocking_access_) sc_core::wait(access_wanted_);
        --idle_servers_;
        access_started_.notify();
        std::exchange(blocking_access_, nullptr)();
    }
}

bool Replayer::note(const Header& header, std::string_view data) {
    if (repeating_) return true;
    if (!is_expected(header, data)) return false;
    advance();
    return true;
}

host::AccessResult Replayer::access_memory(const Header& header, Bytes bytes, std::string_view data) {
    using enum host::AccessResult;
    if (!is_expected(header, data)) return unmapped;
    const host::AccessResult access = !next_->failed ? done : next_->abandoned ? abandoned : unmapped;
    if (header.kind == Kind::dma_read) std::ranges::copy(next_->data, bytes.begin());
    advance();
    return access;
}

bool Replayer::is_expected(const Header& header, std::string_view data) {
    repeat_trusted_diagnoses();
    if (next_ == nullptr) return false;
    if (has_same_place(*next_, header)) {
        if (has_same_data(*next_, data)) return true;
        diverge(header.kind == Kind::diagnosis ? describe(header, data) : "the same with other bytes");
    } else if (next_->kind == Kind::end && now() >= next_->time) {
        halt(); // the recorded run was stopped before this
    } else {
        diverge(describe(header, data));
    }
    return false;
}

// Only the software that is gone could know of these, so they are taken on trust.
void Replayer::repeat_trusted_diagnoses() {
    for (; next_ != nullptr && next_->kind == Kind::diagnosis; advance()) {
        const auto [module, rule, subject, detail, reaction] = lines_of(next_->data);
        const auto* block = dynamic_cast<const Module*>(sc_core::sc_find_object(module.c_str()));
        const auto known = std::ranges::find(rule_catalogue(), rule, &Rule::name);
        if (block == nullptr || known == rule_catalogue().end()) return;
        const bool of_software = dynamic_cast<const host::Cpu*>(block) != nullptr && rule.ends_with("-limit");
        if (known->area != "hangs" && rule != "page-freed" && !of_software) return;
        repeating_ = true;
        block->context().observer().diagnose(*block, next_->time, {known->name, subject, detail, reaction});
        repeating_ = false;
    }
}

void Replayer::advance() {
    if (next_ != nullptr) {
        ++counts_[raw(next_->kind)];
        reached_ = std::max(reached_, next_->time);
    }
    do next_ = expected_.next();
    while (next_ != nullptr && next_->kind == Kind::turn);
    if (next_ == nullptr) return halt();
    if (next_->kind != Kind::peer_frame) return;
    const ConstBytes frame{reinterpret_cast<const std::uint8_t*>(next_->data.data()), next_->data.size()};
    if (bridges::FrameInlet* inlet = system.inlet(next_->port)) inlet->inject(frame, next_->time);
}

void Replayer::diverge(const std::string& instead) {
    divergence_ = fmt::format("the replay diverges from {}\n  recorded: {}\n  replayed: {}", path_,
                              describe(*next_, next_->data), instead);
    halt();
}

void Replayer::halt() {
    next_ = nullptr;
    SimulationContext::outermost().scheduler.set_horizon(Time::min());
    woken_.notify();
}

std::string Replayer::failure() const {
    if (!divergence_.empty() || expected_.state() != Reader::State::damaged) return divergence_;
    return fmt::format("{} is damaged: {}; all before it was replayed", path_, expected_.damage());
}

Table Replayer::conclude() {
    if (divergence_.empty() && expected_.state() == Reader::State::cut_short) {
        fmt::print(stderr, "rnicsim: warning: {} was cut short; it was replayed as far as it goes\n", path_);
    }
    const auto count = [this](auto... kinds) { return (counts_[raw(kinds)] + ...); };
    using enum Kind;
    return {{{"time_us"},
             {"cpu_accesses"},
             {"memory_reads"},
             {"memory_writes"},
             {"interrupts"},
             {"frames"},
             {"peer_frames"},
             {"diagnoses"}},
            {{to_microseconds(reached_), count(config_read, config_write, mmio_read, mmio_write), count(dma_read),
              count(dma_write), count(interrupt), count(frame), count(peer_frame), count(diagnosis)}}};
}

} // namespace rnicsim::replay
