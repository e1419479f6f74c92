#include <rnicsim/exec/processes/threads.hpp>

#include <sys/socket.h>

namespace rnicsim::exec {
namespace {

/// Sets only how soon a woken thread is noticed, not what is simulated.
constexpr bridges::RealClock::duration review_interval = 1ms;
constexpr bridges::RealClock::duration survey_interval = 20ms;

} // namespace

Threads::Threads(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, KernelServices& services,
                 const TimeSettings& settings)
    : Module(name), event_loop_(event_loop), context_{event_loop, services,
                                                      clock_,     processes_,
                                                      counters_,  timers_,
                                                      lookout_,   holders_,
                                                      settings,   [this] { next_review_ = next_survey_ = {}; }} {
    event_loop_.add(*this);
}

Threads::~Threads() {
    event_loop_.remove(*this);
    event_loop_.unwatch(listener_.get());
}

void Threads::listen(FileDescriptor socket) {
    listener_ = std::move(socket);
    event_loop_.watch(listener_.get(), [this] { accept(); });
}

void Threads::watch_bystanders() {
    if (!context_.settings.real_clocks) bystanders_.emplace();
}

void Threads::accept() {
    FileDescriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
        fmt::print(
            stderr,
            "rnicsim: the simulator has too many open files for another thread; raise the limit with ulimit -n\n");
        return event_loop_.stop();
    }
    if (!socket) return;
    if (bystanders_) bystanders_->note_progress();
    const auto thread = threads_.emplace(threads_.end(), context_, std::move(socket));
    context_.services.cpu_of(0).spawn("program", [this, thread] {
        thread->serve();
        threads_.erase(thread);
    });
}

void Threads::note_wake_up() {
    context_.request_review();
    event_loop_.settle_soon();
}

std::optional<bridges::RealClock::time_point> Threads::hold() {
    clock_.publish();
    for (;;) {
        const bridges::RealClock::time_point real_now = bridges::RealClock::now();
        const auto limit = ask_holders(real_now);
        if (lookout_.collect(real_now, limit.value_or(real_now))) continue;
        const std::uint64_t transfers = clock_.transfers();
        if (limit || (transfers == transfers_seen_ && real_now < next_review_)) return limit;
        if (std::exchange(transfers_seen_, transfers) != transfers) next_survey_ = {};
        if (const auto held = hold_for_bystanders()) {
            next_review_ = {};
            return held;
        }
        for (Thread& thread : threads_) thread.review();
        next_review_ = bridges::RealClock::now() + review_interval;
    }
}

std::optional<bridges::RealClock::time_point> Threads::ask_holders(bridges::RealClock::time_point real_now) {
    std::optional<bridges::RealClock::time_point> limit;
    for (std::size_t i = 0; i < holders_.size();) {
        Thread& thread = *holders_[i];
        const auto held = thread.hold(real_now);
        if (held) limit = std::min(*held, limit.value_or(*held));
        if (thread.may_hold()) {
            ++i;
        } else {
            holders_.erase(holders_.begin() + static_cast<std::ptrdiff_t>(i));
        }
    }
    return limit;
}

std::optional<bridges::RealClock::time_point> Threads::hold_for_bystanders() {
    if (!bystanders_ || threads_.empty() || bridges::RealClock::now() < next_survey_) return std::nullopt;
    std::set<int> joined;
    for (const Thread& thread : threads_) {
        if (thread.is_connected()) joined.insert(thread.id());
    }
    const auto held = bystanders_->hold(joined);
    if (!held) next_survey_ = bridges::RealClock::now() + survey_interval;
    return held;
}

std::vector<std::string> Threads::describe() const {
    std::vector<std::string> lines;
    for (const Thread& thread : threads_) {
        if (thread.is_connected()) lines.push_back(thread.describe());
    }
    return lines;
}

bool Threads::all_at_rest() const {
    return std::ranges::all_of(threads_, [](const Thread& each) { return !each.is_connected() || each.is_at_rest(); });
}

std::set<const Process*> Threads::processes() const {
    std::set<const Process*> all;
    for (const Thread& thread : threads_) {
        if (thread.is_connected()) all.insert(&thread.process());
    }
    return all;
}

} // namespace rnicsim::exec
