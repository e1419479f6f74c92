#include "idling.hpp"

#include "session.hpp"

#include <algorithm>
#include <utility>

#include <unistd.h>

namespace rnicsim::exec {
namespace {

constexpr Duration longest_backoff = 1ms;
constexpr unsigned clock_reads_at_full_detail = 1024;
constexpr Duration coarse_clock_step = 250ns;

/// A round begins whenever the thread comes back to the anchor. An anchor that is no part of the cycle is replaced
/// after ever more polls elsewhere (Brent's method).
struct Polling {
    bool idle = false;
    Time idle_since{};
    const void* anchor = nullptr;
    Store anchor_store; ///< the doorbell that an empty poll of the anchor rings, if any
    Time round_began{};
    unsigned polls_elsewhere = 0;
    unsigned most_polls_elsewhere = 1;
    unsigned rounds = 0;
    const void* sole_cq = nullptr; ///< null once anything else has been polled
};

struct ClockWatching {
    unsigned reads = 0; ///< with no other call between them
    Time since{};
};

constinit thread_local Polling polling;
constinit thread_local ClockWatching watching;

/// A thread that reads the clock as it polls may be waiting for an instant, so it overshoots less.
Duration backoff(bool watches_clock) {
    const Duration waited = thread_time() - polling.idle_since;
    return watches_clock ? std::clamp<Duration>(waited / 32, 50ns, longest_backoff)
                         : std::clamp<Duration>(waited / 2, 1us, longest_backoff);
}

void begin_round(const void* source, Time began) {
    if (std::exchange(polling.anchor, source) != source) polling.anchor_store = thread.held_store;
    polling.round_began = began;
    polling.polls_elsewhere = 0;
    watching = {};
}

/// Whether the thread has already polled it without result, ringing the same doorbell, and has done nothing since.
bool repeats_last_poll(const void* source) {
    return polling.idle && source == polling.anchor &&
           (thread.held_store.size == 0 ||
            std::ranges::equal(bytes_of(thread.held_store), bytes_of(polling.anchor_store)));
}

} // namespace

void note_progress() {
    polling = {};
    watching = {};
}

void note_nothing_found(const void* source, Time began) {
    if (source != polling.sole_cq) polling.sole_cq = nullptr;
    if (!polling.idle) {
        polling.idle = true;
        polling.idle_since = began;
    } else if (source == polling.anchor) {
        call_idle({.until = thread_time() + backoff(watching.reads > 0),
                   .since = polling.polls_elsewhere > 0 ? polling.round_began : began,
                   .rounds = polling.rounds++,
                   .sole_cq = reinterpret_cast<std::uintptr_t>(polling.sole_cq)});
    } else if (++polling.polls_elsewhere > polling.most_polls_elsewhere) {
        polling.most_polls_elsewhere *= 2;
    } else {
        return;
    }
    begin_round(source, began);
}

void poll_in_vain(const void* source) {
    const Time began = thread_time();
    charge(process.welcome.costs.poll_call);
    note_nothing_found(source, began);
}

bool is_housekeeping() {
    constexpr unsigned most_free_calls = 256;
    if (thread.uses_device || gettid() == process.id || thread.calls_since_wait == most_free_calls) return false;
    ++thread.calls_since_wait;
    return true;
}

Time begin_poll() {
    thread.uses_device = true;
    catch_up();
    thread.polling = true;
    return thread.clock;
}

void end_poll(const void* cq, Time began, int wanted, int found) {
    thread.polling = false;
    // Whoever has taken the latest completion has reached its time.
    if (found > 0 && (found < wanted || wanted == 1)) thread.clock = std::max(thread.clock, thread.last_completion);
    const Costs& costs = process.welcome.costs;
    if (found == 0 && repeats_last_poll(cq)) {
        // This poll stands for all that the thread sleeps through, so it delays neither the bus nor the next one.
        thread.held_store = {};
        charge(Duration{1});
    } else {
        const Duration doorbell = thread.held_store.size != 0 ? costs.store : 0ns;
        charge(doorbell + costs.poll_call + costs.poll_completion * std::max(found, 0));
    }
    if (found > 0) {
        note_progress();
    } else {
        if (!polling.idle) polling.sole_cq = cq;
        note_nothing_found(cq, began);
    }
    if (thread.held_store.size != 0) call_idle({});
}

Time read_clock() {
    if (is_housekeeping()) return thread_time();
    if (watching.reads == 0) watching.since = thread_time();
    const Duration cost = process.welcome.costs.clock_read;
    if (watching.reads < clock_reads_at_full_detail) {
        ++watching.reads;
        charge(cost);
    } else {
        charge(std::max(cost, coarse_clock_step));
    }
    // It may be watching memory as well, which changes only while the simulation runs.
    if (thread.socket >= 0 && lead() > std::max<Duration>(200ns, (thread.clock - watching.since) / 8)) catch_up();
    return thread.clock;
}

} // namespace rnicsim::exec
