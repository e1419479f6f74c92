#include <rnicsim/exec/processes/bystanders.hpp>

#include <fcntl.h>

namespace rnicsim::exec {
namespace {

using bridges::RealClock;

/// They may be waiting for a program in a busy loop.
constexpr RealClock::duration longest_hold = 5s;
// These set only how soon something is noticed.
constexpr RealClock::duration check_interval = 300us;
constexpr RealClock::duration check_interval_when_ignored = 200ms;

/// Beyond so many new ids it is quicker to list them all.
constexpr int most_ids_tried = 4096;

} // namespace

Bystanders::Bystanders() : load_(open("/proc/loadavg", O_RDONLY | O_CLOEXEC)), settled_id_(newest_id()) {}

int Bystanders::newest_id() const {
    std::array<char, 128> text{};
    const char* last = pread(load_.get(), text.data(), text.size() - 1, 0) > 0 ? strrchr(text.data(), ' ') : nullptr;
    return last != nullptr ? std::atoi(last) : 0;
}

void Bystanders::examine(int id) {
    if (tasks_.contains(id) || strangers_.contains(id)) return;
    const std::string status = TaskFile(id, id, "status").read();
    if (status.empty()) return; // it has gone, or its parent is still making it
    const auto process = static_cast<int>(field_in(status, "Tgid"));
    const auto parent = static_cast<int>(field_in(status, "PPid"));
    if (parent == getpid() || tasks_.contains(parent) || tasks_.contains(process)) {
        tasks_.emplace(id, Task{{process, id, "stat"}, {process, id, "schedstat"}});
    } else {
        strangers_.insert(id);
    }
}

void Bystanders::discover(int newest) {
    if (newest >= settled_id_ && newest - settled_id_ <= most_ids_tried) {
        for (int id = settled_id_ + 1; id <= newest; ++id) examine(id);
        return;
    }
    // After the ids have wrapped, a child may come before its parent.
    for (std::size_t known = SIZE_MAX; std::exchange(known, tasks_.size()) != tasks_.size();) {
        strangers_.clear();
        for (const int process : numbers_in("/proc")) {
            examine(process);
            if (!tasks_.contains(process)) continue;
            for (const int thread : numbers_in(fmt::format("/proc/{}/task", process))) examine(thread);
        }
    }
    settled_id_ = newest;
}

Bystanders::Activity Bystanders::survey(const std::set<int>& joined) {
    Activity activity = Activity::none;
    for (auto next = tasks_.begin(); next != tasks_.end();) {
        const auto entry = next++;
        if (joined.contains(entry->first)) continue;
        Task& task = entry->second;
        const char state = state_in(task.stat);
        if (state == 'R' || state == 'D') return Activity::current;
        const std::string turns = task.schedstat.read();
        if (std::exchange(task.turns, turns) != turns) activity = Activity::recent;
        if (state == 'X') tasks_.erase(entry);
    }
    return activity;
}

std::optional<Bystanders::RealTime> Bystanders::hold(const std::set<int>& joined) {
    const RealTime real_now = RealClock::now();
    if (ignored_until_ > real_now) return std::nullopt;
    // One that has run may have woken another that had been looked at already.
    Activity activity = Activity::recent;
    int newest = 0;
    for (int pass = 0; pass < 3 && activity == Activity::recent; ++pass) {
        discover(newest = newest_id());
        activity = survey(joined);
    }
    if (activity != Activity::none && !ignored_until_) {
        if (!busy_since_) busy_since_ = real_now;
        if (real_now - *busy_since_ < longest_hold) return RealClock::now() + check_interval;
    }
    settled_id_ = newest;
    strangers_.clear();
    busy_since_.reset();
    ignored_until_ = activity != Activity::none ? std::optional{real_now + check_interval_when_ignored} : std::nullopt;
    return std::nullopt;
}

} // namespace rnicsim::exec
