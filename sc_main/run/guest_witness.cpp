#include <rnicsim/run/guest_witness.hpp>

#include <fstream>
#include <sstream>

namespace rnicsim {
namespace {

/// A busy guest may put an interrupt or a worker off for seconds of emulation. An idle one has nothing left to do.
constexpr int worth_of_idling = 5;

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
        entries.push_back(entry->path());
    return entries;
}

/// What Linux says of a process or a thread. All is 0 for one that has gone.
struct Task {
    explicit Task(const std::filesystem::path& folder) {
        std::string status;
        std::getline(std::ifstream(folder / "stat"), status);
        std::istringstream(status.substr(status.rfind(')') + 1)) >> state;
        std::int64_t running = 0;
        std::int64_t ready = 0;
        std::ifstream(folder / "schedstat") >> running >> ready;
        computed = running * 1ns;
        busy = (running + ready) * 1ns;
    }

    char state = 0;
    std::chrono::nanoseconds computed{};
    std::chrono::nanoseconds busy{};
};

} // namespace

std::optional<Duration> GuestWitness::leeway_of(const HangWatch::Suspect& suspect) {
    using enum adapter::Omission::Kind;
    const adapter::Omission& omission = suspect.omission;
    // A kernel that takes a CQ's interrupts arms it again whenever it has emptied it. A program need not.
    if (omission.kind == poll && !(omission.of_kernel && omission.expects_interrupts)) return std::nullopt;
    const auto found = guests_.find(suspect.host);
    if (found == guests_.end()) return std::nullopt;
    Guest& guest = found->second;
    if (guest.look != looks_) {
        const Sample last = std::exchange(guest.sample, sample_of(guest));
        guest.own_time = guest.look + 1 == looks_ ? own_time_between(last, guest.sample) : std::nullopt;
        guest.look = looks_;
    }
    if (!guest.own_time) return std::nullopt;
    // From outside, single steps look like an idle guest's timer ticks.
    if (guest.has_debugger) return 0ns;
    // A program may have been stopped inside the guest, between its two stores. Not one that goes on polling.
    if (omission.kind == doorbell && !omission.of_kernel) return suspect.cq_rung ? HangWatch::look_interval : 0ns;
    return guest.own_time;
}

void GuestWitness::add_guest(std::uint32_t host, pid_t qemu, bool has_debugger) {
    guests_.emplace(host, Guest{fmt::format("/proc/{}", qemu), has_debugger});
}

GuestWitness::Sample GuestWitness::sample_of(const Guest& guest) {
    Sample sample{.at = std::chrono::steady_clock::now()};
    std::chrono::nanoseconds computed{};
    std::chrono::nanoseconds busy = Task("/proc/thread-self").busy;
    for (const std::filesystem::path& thread : entries_of(guest.process / "task")) {
        const Task task(thread);
        busy += task.busy;
        sample.stopped = sample.stopped || (task.state != 'R' && task.state != 'S');
        // The guest's processors share one thread, which has done far more than any helper.
        if (thread.filename() != guest.process.filename()) computed = std::max(computed, task.computed);
    }
    sample.computed = computed;
    sample.busy = busy;
    return sample;
}

std::optional<Duration> GuestWitness::own_time_between(const Sample& first, const Sample& second) {
    const Duration computed = second.computed - first.computed;
    // Even an idle Linux wakes twice a second. One that is paused or halted does not.
    if (first.stopped || second.stopped || computed <= 0ns) return std::nullopt;
    const Duration passed = std::min<Duration>(second.at - first.at, HangWatch::look_interval);
    const Duration idle = passed - std::max<Duration>(second.busy - first.busy, computed);
    // A thread's wait is counted only when it ends, so a little idling may be none.
    return computed / worth_of_idling + (idle >= passed / 4 ? idle : 0ns);
}

} // namespace rnicsim
