#include <rnicsim/exec/processes/lookout.hpp>

#include <sched.h>

namespace rnicsim::exec {
namespace {

using bridges::RealClock;

constexpr RealClock::duration longest_look = 60us;
/// About what two wake-ups cost.
constexpr RealClock::duration gain_per_request = 10us;
/// For a thread that has not taken its reply, having lost its core.
constexpr RealClock::duration time_slice = 1ms;
constexpr RealClock::duration first_balance = 1ms;
constexpr RealClock::duration highest_balance = 20ms;
constexpr RealClock::duration shortest_rest = 2ms;
constexpr RealClock::duration longest_rest = 250ms;

constexpr unsigned turns_before_a_move = 8;
constexpr RealClock::duration move_interval = 200us;

} // namespace

Lookout::Lookout() : balance_(first_balance), next_rest_(shortest_rest) {
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
    if (count > 1) seats_ = std::min(2 * count, 16);
}

bool Lookout::seat(ThreadMailbox& mailbox) {
    if (!seated_.empty() && seated_.back() == &mailbox) return true;
    const bool was_seated = std::erase(seated_, &mailbox) != 0;
    for (ThreadMailbox* other : seated_) was_seated ? other->ask_to_give_way() : other->ask_to_sleep();
    if (seated_.size() == seats_) seated_.erase(seated_.begin());
    if (mailbox.exists()) seated_.push_back(&mailbox);
    return was_seated;
}

void Lookout::note_turn(ThreadMailbox& mailbox) {
    if (seats_ == 0 || rests_until_) return;
    turns_among_seated_ = seat(mailbox) ? std::min(turns_among_seated_ + 1, turns_before_a_move) : 0;
    if (!mailbox.exists() || expected_ != nullptr) return;
    own_core_ = sched_getcpu();
    expected_ = &mailbox;
    mailbox.expect(own_core_);
}

void Lookout::forget(ThreadMailbox& mailbox) {
    std::erase(seated_, &mailbox);
    if (expected_ == &mailbox) expected_ = nullptr;
}

void Lookout::look(ThreadMailbox& mailbox, RealTime until) const {
    constexpr unsigned looks_per_reading = 16;
    // The kernel may wake a sleeper on any core.
    const bool gives_way = !mailbox.was_awake() || mailbox.core() == own_core_;
    for (unsigned looks = 1; mailbox.is_awaited(); ++looks) {
        if ((gives_way || looks % looks_per_reading == 0) && RealClock::now() >= until) return;
        if (gives_way) sched_yield();
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

bool Lookout::collect(RealTime real_now, RealTime limit) {
    if (rests_until_ && real_now >= *rests_until_) rests_until_.reset();
    if (expected_ == nullptr) return false;
    ThreadMailbox& mailbox = *std::exchange(expected_, nullptr);
    look(mailbox, std::min(limit, real_now + longest_look));
    const bool has_come = mailbox.stop_expecting();
    const RealTime end = RealClock::now();
    if (!has_come) {
        charge(end - real_now + (mailbox.has_untaken_reply() ? time_slice : 0us), end);
        return false;
    }
    charge(std::max<RealDuration>(end - real_now - longest_look, 0us) - gain_per_request, end);
    if (mailbox.core() == own_core_) leave_own_core(mailbox, end);
    mailbox.on_mail();
    return true;
}

// The kernel sees no reason to part two threads that take turns on a core, if the other cores have a spinner each.
void Lookout::leave_own_core(const ThreadMailbox& mailbox, RealTime real_now) {
    if (rests_until_ || turns_among_seated_ < turns_before_a_move || real_now < next_move_ || own_core_ < 0) return;
    next_move_ = real_now + move_interval;
    mailbox.move_from(own_core_);
}

void Lookout::charge(RealDuration loss, RealTime real_now) {
    balance_ = std::min(balance_ - std::min(loss, highest_balance / 4), highest_balance);
    if (balance_ == highest_balance) next_rest_ = shortest_rest;
    if (balance_ >= 0us) return;
    balance_ = first_balance;
    rests_until_ = real_now + std::exchange(next_rest_, std::min(2 * next_rest_, longest_rest));
    for (ThreadMailbox* mailbox : seated_) mailbox->ask_to_sleep();
}

} // namespace rnicsim::exec
